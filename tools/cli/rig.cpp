#include "cli/rig.hpp"

#include <memory>

namespace kjit {
namespace {

std::unique_ptr<workloads::Rig> open_rig;

}  // namespace

workloads::Rig& workloads::rig() { return *open_rig; }

cli::OpenRig::OpenRig(const Config& config) {
  try {
    open_rig.reset(new workloads::Rig{config});  // NOLINT(modernize-make-unique): an aggregate.
  } catch (const Error& error) {
    throw Error(ErrorKind::kToolchain, std::string("this command needs a GPU: ") + error.what());
  }
}

cli::OpenRig::~OpenRig() { open_rig.reset(); }

void cli::preload(std::span<const workloads::Case> cases) {
  std::vector<Spec> specs;
  for (const workloads::Case& each : cases) specs.push_back(each.spec);
  try {
    open_rig->runtime.preload(specs);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the cases that need that kernel fail with the same error.
  }
}

}  // namespace kjit
