#include "remote/checkup.hpp"

#include <utility>

#include "base/strings.hpp"
#include "base/text_file.hpp"

namespace kjit {
namespace {

/// Empty if there is none.
std::string fault_in(const remote::Answer& answer) {
  for (const remote::Reply& reply : answer.replies) {
    if (reply.kind == remote::Reply::Kind::kError) return remote::complaint(reply);
  }
  return answer.fault;
}

/// What INFO tells, which is nothing to a user who may not ask.
class ServerInfo {
 public:
  explicit ServerInfo(RemoteCache& cache) {
    const remote::Answer answer = cache.probe({{"INFO"}});
    if (fault_in(answer).empty()) lines_ = answer.replies[0].text;
  }

  std::string operator[](std::string_view field) const {
    for (const std::string_view line : split(lines_, "\r\n")) {
      if (line.starts_with(text("{}:", field))) return excerpt(line.substr(field.size() + 1));
    }
    return "";
  }

  std::string product() const {
    if (const std::string version = (*this)["valkey_version"]; !version.empty()) return "Valkey " + version;
    const std::string version = (*this)["redis_version"];
    return version.empty() ? "the server" : "Redis " + version;
  }

 private:
  std::string lines_;
};

}  // namespace

RemoteCheckup check_remote(RemoteCache& cache) {
  RemoteCheckup checkup;
  const Config& config = cache.config();
  const auto note = [&](Health health, const std::string& detail, std::string fix = {}) {
    checkup.findings.push_back({"remote", health, cache.address().shown() + ": " + detail, std::move(fix)});
  };

  std::string libraries;
  try {
    libraries = cache.seal().client().libraries();
  } catch (const Error& error) {
    note(Health::kError, error.what(), "correct that, or unset KJIT_REMOTE_CACHE");
    return checkup;
  }

  // A server that is away may come back, and kernels build without it, so the rest are warnings.
  const std::string key = RemoteCache::key_of("doctor");
  const Stopwatch watch;
  if (const std::string fault = fault_in(cache.probe({{"HGET", key, "absent"}})); !fault.empty()) {
    note(Health::kWarning, fault, "check KJIT_REMOTE_CACHE and the server; until then kernels are built without it");
    return checkup;
  }
  const double milliseconds = std::chrono::duration<double, std::milli>(watch.elapsed()).count();
  checkup.is_readable = true;

  const ServerInfo info(cache);
  note(Health::kOk, text("{} answers in {:.1f} ms, through {}; {}{}", info.product(), milliseconds, libraries,
                         config.remote_key_file.empty() ? "entries are not signed" : "entries must be signed",
                         config.remote_read_only ? "; this host only reads" : ""));
  if (config.remote_key_file.empty()) {
    note(Health::kWarning, "whoever can write to the server can run code on this host's GPUs",
         "give every host one secret in KJIT_REMOTE_KEY_FILE");
  }
  if (config.remote_read_only) return checkup;

  if (const std::string fault = fault_in(cache.probe({{"SET", key + ":write", "", "PX", "1"}})); !fault.empty()) {
    note(Health::kWarning, "cannot write: " + fault,
         "give this user room and the right to write, or set KJIT_REMOTE_READ_ONLY=1");
  } else if (const std::string policy = info["maxmemory_policy"];
             info["maxmemory"] != "0" && !policy.empty() && !policy.starts_with("allkeys")) {
    note(Health::kWarning, text("once it is full it will take no more entries, since {} evicts none of them", policy),
         "set the server's maxmemory-policy to allkeys-lru");
  }
  return checkup;
}

}  // namespace kjit
