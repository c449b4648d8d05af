// kjit-instantiate OUT_DIR TEST_FILE...
//
// The emulator runs host instantiations of the kernels. This writes them, a file for each op: those of the op's checks,
// and those that a test file lists in comments such as "// Emulated: store_cache row_bytes=4,92".

#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <span>
#include <stdexcept>

#include "base/files.hpp"
#include "kjit/ops/registry.hpp"
#include "spec/recipe.hpp"
#include "workloads/workload.hpp"

kjit::workloads::Rig& kjit::workloads::rig() {
  throw std::logic_error("a suite must not need a GPU to list its cases");
}

namespace {

using namespace kjit;

std::vector<Spec> listed_in(const char* file) {
  constexpr std::string_view kMark = "// Emulated: ";
  std::vector<Spec> specs;
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(kMark)) continue;
    const std::size_t space = line.find(' ', kMark.size());
    const Template& op = ops::builtin(line.substr(kMark.size(), space - kMark.size()));
    std::ranges::copy(op.expand(line.substr(space)), std::back_inserter(specs));
  }
  return specs;
}

std::string instances_of(const Template& op, std::vector<Spec> specs) {
  for (const workloads::Case& check : workloads::suite_of(op).checks) specs.push_back(check.spec);
  std::set<std::string> entries;
  for (const Spec& spec : specs) {
    if (spec.declaration().name != op.name()) continue;
    for (const std::string& entry : make_recipe(spec.resolved({90}), {90}, {}).entries) entries.insert(entry);
  }
  std::string source = op.declaration().source + "#include \"kernels/emulator/instances.hpp\"\n\n";
  source += "static const kjit::emulator::Instance kInstances[] = {\n";
  for (const std::string& entry : entries) source += "    &" + entry + ",\n";
  return source + "};\n";
}

}  // namespace

int main(int count, char** arguments) {  // NOLINT(bugprone-exception-escape): that fails the build, with the message.
  std::vector<Spec> listed;
  for (const char* file : std::span(arguments + 2, arguments + count)) {
    std::ranges::copy(listed_in(file), std::back_inserter(listed));
  }
  for (const Template* op : ops::builtins()) {
    const Path path = Path(arguments[1]) / (op->name() + ".cpp");
    const std::string source = instances_of(*op, listed);
    // An unchanged file keeps its time, and is not compiled again.
    std::string old;
    std::getline(std::ifstream(path), old, '\0');
    if (old != source) std::ofstream(path) << source;
  }
}
