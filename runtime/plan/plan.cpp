#include "kjit/plan.hpp"

#include "base/format.hpp"
#include "plan/readers.hpp"
#include "spec/manifest.hpp"

namespace kjit {
namespace {

constexpr std::uint64_t kMaxConfigBytes = std::uint64_t{16} << 20U;

std::string read_input(const Path& path, std::uint64_t limit) {
  if (const std::optional<InputFile> file = InputFile::open(path)) return file->read_all(limit);
  std::error_code ignored;
  fail(ErrorKind::kInvalidArgument, "{} {}", path,
       std::filesystem::exists(path, ignored) ? "is not a regular file" : "does not exist");
}

}  // namespace

void Plan::add(const Spec& spec, std::string origin) {
  std::pair key(spec.template_id(), std::vector(spec.values().begin(), spec.values().end()));
  if (seen_.contains(key)) return;
  if (specs_.size() == kMaxSpecs) {
    fail(ErrorKind::kInvalidArgument, "the request expands to more than {} specializations", kMaxSpecs);
  }
  seen_.insert(std::move(key));
  specs_.push_back(spec);
  origins_.push_back(std::move(origin));
}

void Plan::add(const Plan& other) {
  if (&other == this) return;
  templates_.insert(templates_.end(), other.templates_.begin(), other.templates_.end());
  notes_.insert(notes_.end(), other.notes_.begin(), other.notes_.end());
  for (std::size_t index = 0; const Spec& spec : other.specs_) add(spec, other.origins_[index++]);
}

Plan plan_model(const Path& config, const ModelOptions& options) {
  std::error_code ignored;
  const Path file = std::filesystem::is_directory(config, ignored) ? config / "config.json" : config;
  return read_model(read_input(file, kMaxConfigBytes), file, options);
}

Plan plan_manifest(const Path& manifest) { return read_manifest(read_input(manifest, kMaxManifestBytes), manifest); }

}  // namespace kjit
