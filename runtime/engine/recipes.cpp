#include "engine/recipes.hpp"

#include <fstream>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "base/once.hpp"
#include "cache/shelf.hpp"
#include "compile/build_id.hpp"
#include "remote/remote_build.hpp"
#include "spec/builtin.hpp"

namespace kjit {
namespace {

constexpr std::string_view kMagic = "kjitsurv";
constexpr std::uint64_t kFormatVersion = 1;

/// A survey's file is written again once that would save reading this many others.
constexpr std::size_t kWorthRewriting = 16;

struct Record {
  Evidence evidence;
  Survey survey;
};

/// Ends the reading of a template's sources, since the server has their survey.
struct Fetched {
  Survey survey;
};

/// Stamps mean nothing on another host, or after a crash. There every file's digest is checked instead.
std::string boot_id() {
  std::string id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return id;
}

void survey_fields(auto& visit, auto& survey) {
  visit(survey.bytes, survey.included, survey.macros, survey.preamble, survey.includes_standard_header);
}

std::string encode(const Evidence& evidence, const Survey& survey) {
  std::string bytes(kMagic);
  WireWriter write(bytes);
  write(kFormatVersion, boot_id(), evidence, survey.sources.size());
  for (const Source& source : survey.sources) {
    const std::string_view text = source.path.empty() || source.is_kernel ? std::string_view(source.text) : "";
    write(source.name, text, source.digest, source.file_digest, source.path, source.is_kernel);
  }
  survey_fields(write, survey);
  return bytes + to_wire(Digest::of(bytes));
}

std::optional<Record> decode(std::string_view bytes) try {
  if (!bytes.starts_with(std::string(kMagic) + to_wire(kFormatVersion))) return std::nullopt;
  const std::string_view covered = bytes.substr(0, bytes.size() - sizeof(Digest));
  if (covered.size() < kMagic.size() || !bytes.ends_with(to_wire(Digest::of(covered)))) return std::nullopt;

  WireReader read(covered.substr(kMagic.size()));
  Record record;
  std::uint64_t version = 0;
  std::string_view boot;
  std::size_t count = 0;
  read(version, boot, record.evidence, count);
  for (; count > 0; --count) {
    Source& source = record.survey.sources.emplace_back();
    read(source.name, source.text, source.digest, source.file_digest, source.path, source.is_kernel);
  }
  survey_fields(read, record.survey);
  if (record.survey.included == 0 || record.survey.included > record.survey.sources.size()) return std::nullopt;
  if (boot != boot_id()) {
    for (SeenFile& file : record.evidence.files) file.is_settled = false;
  }
  return record;
} catch (const Error&) {
  return std::nullopt;
}

/// Covers all that a SourceSet is made from, other than files. kjit's build stands for its scanner and its own headers.
Digest name_of_survey(const Declaration& declaration, const SearchPath& search) {
  Hasher hasher;
  WireWriter write(hasher);
  write(std::string_view(KJIT_VERSION), loaded_build_id(reinterpret_cast<const void*>(&name_of_survey)));
  write(declaration.file.native(), declaration.file.empty() ? declaration.name : "", declaration.source);
  write(declaration.defines, declaration.options);
  for (const std::vector<Path>* dirs : {&declaration.include_dirs, &search.kernel_dirs, &search.toolkit_dirs}) {
    write(dirs->size());
    for (const Path& dir : *dirs) write(dir.native());
  }
  return hasher.digest();
}

/// The encoded surveys of this process, for where the cache can't be written.
class Memory {
 public:
  std::shared_ptr<const std::string> find(const Digest& name) {
    const std::scoped_lock lock(mutex_);
    const auto found = surveys_.find(name);
    return found != surveys_.end() ? found->second : nullptr;
  }

  void keep(const Digest& name, std::string bytes) {
    const std::scoped_lock lock(mutex_);
    if (surveys_.size() == kMost && !surveys_.contains(name)) surveys_.erase(surveys_.begin());
    surveys_[name] = std::make_shared<const std::string>(std::move(bytes));
  }

 private:
  static constexpr std::size_t kMost = 32;

  std::mutex mutex_;
  std::map<Digest, std::shared_ptr<const std::string>> surveys_;
};

}  // namespace

Recipes::Recipes(const Config& config, const DiskCache& cache, const Log& log)
    : cache_(&cache), log_(&log), lines_{.are_forced = config.line_info} {
  if (cache.writable()) lines_.copies = Shelf(*cache.writable(), kSourceShelf).folder();
}

Recipe Recipes::make(const Spec& spec, Target target, const SearchPath& search, RemoteBuild* remote) const {
  return finish(spec, target, sources_of(spec, search, remote));
}

Recipe Recipes::make_whole(const Spec& spec, Target target, const SearchPath& search) const {
  return finish(spec, target, read(spec.declaration(), search));
}

SourceSet Recipes::sources_of(const Spec& spec, const SearchPath& search, RemoteBuild* remote) const {
  const Declaration& declaration = spec.declaration();
  std::optional<Survey> survey = is_builtin(spec) ? std::nullopt : recall(name_of_survey(declaration, search));
  return survey ? SourceSet(declaration, search, *std::move(survey)) : read(declaration, search, remote);
}

void Recipes::share(const Spec& spec, const SearchPath& search, RemoteBuild& remote) const {
  if (!remote.may_write()) return;
  const Digest name = name_of_survey(spec.declaration(), search);
  any_copy(name, [&](std::string_view bytes) {
    remote.upload_survey(name, bytes);
    return true;
  });
}

SourceSet Recipes::read(const Declaration& declaration, const SearchPath& search, RemoteBuild* remote) const try {
  SourceSet sources(declaration, search, [&] {
    if (remote == nullptr) return;
    if (std::optional<Survey> survey = fetch(name_of_survey(declaration, search), *remote))
      throw Fetched{*std::move(survey)};
  });
  if (!sources.survey().is_heavy()) return sources;
  (*log_)(LogLevel::kDebug, "read the {} sources of {}", sources.files().size(), declaration.name);
  if (const std::optional<Evidence> evidence = sources.evidence()) {
    save(name_of_survey(declaration, search), encode(*evidence, sources.survey()));
  }
  return sources;
} catch (Fetched& fetched) {
  return {declaration, search, std::move(fetched.survey)};
}

std::optional<Survey> Recipes::recall(const Digest& name) const {
  std::optional<Record> record;
  const bool holds = any_copy(name, [&](std::string_view bytes) {
    record = decode(bytes);
    const std::optional<std::size_t> settled = record ? record->evidence.check() : std::nullopt;
    if (record && settled >= kWorthRewriting) save(name, encode(record->evidence, record->survey));
    return settled.has_value();
  });
  return holds && record ? std::optional(std::move(record->survey)) : std::nullopt;
}

/// Another host's stamps count for nothing, so this reads every file. That still spares following their includes.
std::optional<Survey> Recipes::fetch(const Digest& name, RemoteBuild& remote) const {
  std::optional<Record> record = decode(remote.find_survey(name).value_or(""));
  if (!record) return std::nullopt;
  for (SeenFile& file : record->evidence.files) file.is_settled = false;
  if (!record->evidence.check()) return std::nullopt;
  save(name, encode(record->evidence, record->survey));
  return std::move(record->survey);
}

/// Tries this process's copy, and then each layer's.
bool Recipes::any_copy(const Digest& name, const std::function<bool(std::string_view)>& suits) const {
  const std::shared_ptr<const std::string> kept = for_this_process<Memory>().find(name);
  if (kept && suits(*kept)) return true;
  for (const Store& store : cache_->layers()) {
    try {
      const bool is_writable = cache_->writable() && &store == &cache_->layers().front();
      const std::optional<std::string> bytes = Shelf(store, kSurveyShelf).read(name.hex(), is_writable);
      if (bytes && suits(*bytes)) return true;
    } catch (const Error& error) {
      (*log_)(LogLevel::kDebug, "{}; reading the headers instead", error.what());
    }
  }
  return false;
}

void Recipes::save(const Digest& name, const std::string& bytes) const {
  for_this_process<Memory>().keep(name, bytes);
  try {
    if (cache_->writable()) Shelf(*cache_->writable(), kSurveyShelf).write(name.hex(), bytes);
  } catch (const Error& error) {
    (*log_)(LogLevel::kDebug, "{}; the next process will read the headers again", error.what());
  }
}

/// The copies that a line table names are put in place for a hit too, since the cache may have been cleared of them.
Recipe Recipes::finish(const Spec& spec, Target target, SourceSet sources) const {
  Recipe recipe = make_recipe(spec, target, sources, lines_);
  if (!has_line_table(recipe) || !cache_->writable()) return recipe;
  try {
    const Shelf shelf(*cache_->writable(), kSourceShelf);
    for (const Source& source : std::span(recipe.sources).subspan(1)) {
      if (!source.path.empty() || !source.text.starts_with("#line 1 ")) continue;
      const std::string_view text = std::string_view(source.text).substr(source.text.find('\n') + 1);
      if (shelf.read(name_of_copy(source), true) != text) shelf.write(name_of_copy(source), text);
    }
  } catch (const Error& error) {
    (*log_)(warned_of_copies_.test_and_set() ? LogLevel::kInfo : LogLevel::kWarn,
            "{}; a profiler won't find the sources of {}", error.what(), spec.declaration().name);
  }
  return recipe;
}

}  // namespace kjit
