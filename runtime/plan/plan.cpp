#include "kjit/plan.hpp"

#include "base/format.hpp"
#include "base/home.hpp"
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

/// A folder holds a Hugging Face model, a Diffusers pipeline, or a model in Mistral's own format.
Path config_in(const Path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(path, ignored)) return path;
  for (const char* name : {"config.json", "transformer/config.json", "params.json"}) {
    if (std::filesystem::exists(path / name, ignored)) return path / name;
  }
  return path / "config.json";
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
  const Path file = config_in(expand_home(config));
  const std::string bytes = read_input(file, kMaxConfigBytes);

  std::optional<std::string> fp8_request;
  const Path quantization = file.parent_path() / "hf_quant_config.json";
  if (std::error_code ignored; !options.kv_dtype && std::filesystem::exists(quantization, ignored)) {
    fp8_request = read_quantization(read_input(quantization, kMaxConfigBytes), quantization);
  }
  return read_model(bytes, file, options, fp8_request);
}

Plan plan_manifest(const Path& manifest) {
  const Path file = expand_home(manifest);
  return read_manifest(read_input(file, kMaxManifestBytes), file);
}

}  // namespace kjit
