#include <algorithm>

#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/text.hpp"
#include "kjit/runtime.hpp"

namespace kjit::cli {
namespace {

const char* health_name(Health health) {
  if (health == Health::kOk) return "ok";
  return health == Health::kWarning ? "warning" : "error";
}

}  // namespace

Exit doctor(Format format) {
  const std::vector<Finding> findings = Runtime().diagnose();
  const bool ok = std::ranges::count(findings, Health::kError, &Finding::health) == 0;

  if (format == Format::kJson) {
    Json list = Json::array();
    for (const auto& [subject, health, detail, fix] : findings) {
      list.push_back({{"subject", subject}, {"health", health_name(health)}, {"detail", detail}, {"fix", fix}});
    }
    print_json({{"version", KJIT_VERSION}, {"ok", ok}, {"findings", list}});
  } else {
    std::vector<std::vector<std::string>> rows{{"ok", "kjit", KJIT_VERSION}};
    for (const auto& [subject, health, detail, fix] : findings) {
      rows.push_back({health_name(health), subject, detail});
      if (!fix.empty()) rows.push_back({"", "", "fix: " + fix});
    }
    print_table("lll", rows);
  }
  return ok ? Exit::kSuccess : Exit::kFailure;
}

}  // namespace kjit::cli
