#include "spec/grid_sync.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/strings.hpp"

namespace kjit {
namespace {

/// Half of the address of the workspace that the driver gives a cooperative grid. A grid sync traps if that is null; a
/// kernel that asks `is_valid()` first reads it too, but has no trap left.
constexpr std::string_view kWorkspace = "%envreg1";
constexpr std::string_view kTrap = "trap";

using Words = std::set<std::string_view>;

/// The words in each function's body, by the function's name, which ends the line that opens it.
std::map<std::string_view, Words> read_functions(std::string_view ptx) {
  std::map<std::string_view, Words> functions;
  std::string_view name;
  for (std::string_view line : split(ptx, "\n")) {
    line = line.substr(0, line.find("//"));
    const std::vector<std::string_view> words = split(line, " \t,;(){}");
    if (std::ranges::count(words, ".entry") + std::ranges::count(words, ".func") > 0) {
      name = words.back();
    } else if (std::ranges::count(words, ".section") > 0) {
      break;  // Only debugging data is left.
    } else if (!line.starts_with('.')) {
      functions[name].insert(words.begin(), words.end());
    }
  }
  return functions;
}

/// Those of a function and of all that it calls.
Words words_reached(const std::map<std::string_view, Words>& functions, std::string_view start) {
  Words reached;
  for (std::vector pending{start}; !pending.empty();) {
    const auto function = functions.find(pending.back());
    pending.pop_back();
    if (function == functions.end()) continue;
    for (const std::string_view word : function->second) {
      if (reached.insert(word).second) pending.push_back(word);
    }
  }
  return reached;
}

}  // namespace

void mark_grid_syncs(std::string_view ptx, Binary& binary) {
  if (ptx.find(kWorkspace) == std::string_view::npos) return;
  const std::map<std::string_view, Words> functions = read_functions(ptx);
  for (EntryPoint& entry : binary.entries) {
    const Words words = words_reached(functions, entry.symbol);
    if (words.contains(kWorkspace) && words.contains(kTrap)) entry.signature.push_back(EntryPoint::kSyncsGrid);
  }
}

}  // namespace kjit
