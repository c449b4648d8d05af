#include <fmt/core.h>

#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/selection.hpp"
#include "cli/text.hpp"

namespace kjit::cli {
namespace {

/// The runtime logs a refusal, which here is the result and would appear twice. So warnings wait for the answer.
class HeldWarnings {
 public:
  /// A user who set another level than the default gets the log as it is.
  Config attach(Config config) {
    if (config.log_level != LogLevel::kWarn) return config;
    config.log_sink = [this](LogLevel, std::string_view message) { messages_.emplace_back(message); };
    return config;
  }

  void print_all_but(const std::string& reason) const {
    for (const std::string& message : messages_) {
      if (message != reason) write_stderr("kjit warning: " + message + "\n");
    }
  }

 private:
  std::vector<std::string> messages_;
};

}  // namespace

Exit can_use(const Selection& selection, Format format) {
  const Template kernel = template_of(selection);
  const Spec spec = one_spec(kernel, selection);
  const std::optional<Target> target = one_target(selection);
  HeldWarnings warnings;
  Runtime runtime(warnings.attach(Config::from_environment()));
  const Support support = runtime.can_use(spec, target);
  warnings.print_all_but(support.reason());

  if (format == Format::kJson) {
    Json answer = spec_json(target ? spec.resolved(*target, runtime.config().pdl) : spec);
    answer["target"] = target ? Json(target->name()) : Json();
    answer["supported"] = static_cast<bool>(support);
    answer["reason"] = support.reason();
    print_json(answer);
  } else {
    fmt::print("{}\n", support ? "yes" : "no: " + support.reason());
  }
  return support ? Exit::kSuccess : Exit::kFailure;
}

}  // namespace kjit::cli
