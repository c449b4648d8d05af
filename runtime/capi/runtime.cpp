#include <map>
#include <set>

#include "base/environment.hpp"
#include "capi/boundary.hpp"

using namespace kjit;
using namespace kjit::capi;

namespace {

static_assert(static_cast<int>(LogLevel::kCritical) == KJIT_LOG_CRITICAL);

Config to_config(const kjit_config& given) {
  std::map<std::string, std::string> settings;
  for (const std::string_view setting : to_list(given.settings)) {
    const std::size_t equals = setting.find('=');
    if (equals == std::string_view::npos) reject(setting, "is not NAME=value");
    settings[std::string(setting.substr(0, equals))] = setting.substr(equals + 1);
  }
  std::set<std::string> known;
  Config config = Config::from_variables([&](const char* name) {
    known.insert(name);
    if (settings.contains(name)) return settings[name];
    return given.ignore_environment != 0 ? std::string() : environment(name);
  });
  for (const auto& [name, value] : settings) {
    if (!known.contains(name)) reject(name, "is not a setting of kjit");
  }
  if (given.log != nullptr) {
    config.log_sink = [log = given.log, context = given.log_context](LogLevel level, std::string_view message) {
      log(context, static_cast<kjit_log_level>(level), std::string(message).c_str());
    };
  }
  if (given.cancelled != nullptr) {
    config.cancelled = [ask = given.cancelled, context = given.cancelled_context] { return ask(context) != 0; };
  }
  return config;
}

std::vector<Spec> to_specs(kjit_spec* const* handles, std::size_t count) {
  std::vector<Spec> specs;
  for (const kjit_spec* handle : array(handles, count, "specs")) specs.push_back(unwrap(handle));
  return specs;
}

std::uint64_t nanoseconds(std::chrono::nanoseconds time) { return static_cast<std::uint64_t>(time.count()); }

}  // namespace

kjit_status kjit_runtime_create(const kjit_config* config, kjit_runtime** runtime) {
  return guarded([&] {
    required(runtime, "runtime") = nullptr;
    *runtime =
        new kjit_runtime{Runtime(to_config(config != nullptr ? current_version(config, "config") : kjit_config{}))};
  });
}

void kjit_runtime_destroy(kjit_runtime* runtime) { delete runtime; }

kjit_status kjit_get_stats(const kjit_runtime* runtime, kjit_stats* stats) {
  return guarded([&] {
    const Stats now = required(runtime, "runtime").runtime.stats();
    const kjit_stats all{.struct_size = size_of_struct(stats, "stats"),
                         .memory_entries = now.memory_entries,
                         .disk_hits = now.disk_hits,
                         .compiles = now.compiles,
                         .failures = now.failures,
                         .disk_nanoseconds = nanoseconds(now.disk_time),
                         .compile_nanoseconds = nanoseconds(now.compile_time),
                         .load_nanoseconds = nanoseconds(now.load_time),
                         .remote_hits = now.remote_hits,
                         .remote_uploads = now.remote_uploads,
                         .remote_errors = now.remote_errors,
                         .remote_nanoseconds = nanoseconds(now.remote_time)};
    std::memset(stats, 0, all.struct_size);
    std::memcpy(stats, &all, std::min(all.struct_size, sizeof(all)));
  });
}

kjit_status kjit_can_use(kjit_runtime* runtime, const kjit_spec* spec, int32_t arch) {
  return guarded([&] { require(unwrap(runtime).can_use(unwrap(spec), to_target(arch))); });
}

kjit_status kjit_ready(kjit_runtime* runtime, const kjit_spec* spec, int32_t device, int32_t* ready) {
  return guarded([&] {
    required(ready, "ready") = 0;
    *ready = unwrap(runtime).try_kernel(unwrap(spec), device) ? 1 : 0;
  });
}

kjit_status kjit_prewarm(kjit_runtime* runtime, kjit_spec* const* specs, size_t spec_count, const int32_t* archs,
                         size_t arch_count, size_t jobs) {
  return guarded([&] {
    PrewarmOptions options{.jobs = jobs};
    for (const std::int32_t arch : array(archs, arch_count, "archs")) options.targets.push_back({arch});
    std::string errors;
    for (const Prewarmed& result : unwrap(runtime).prewarm(to_specs(specs, spec_count), options)) {
      if (result.status == PrewarmStatus::kFailed) errors += (errors.empty() ? "" : "\n") + result.error;
    }
    if (!errors.empty()) throw Error(ErrorKind::kCompile, errors);
  });
}

kjit_status kjit_preload(kjit_runtime* runtime, kjit_spec* const* specs, size_t spec_count, int32_t device) {
  return guarded([&] { unwrap(runtime).preload(to_specs(specs, spec_count), device); });
}
