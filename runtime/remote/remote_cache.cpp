#include "remote/remote_cache.hpp"

#include <algorithm>
#include <utility>

#include "base/shared_library.hpp"
#include "base/strings.hpp"

namespace kjit {
namespace {

using remote::Answer;
using remote::Commands;
using remote::Reply;

/// In timeouts: the first pause after a fault, which doubles up to the longest.
constexpr int kFirstPause = 5;
constexpr int kLongestPause = 60;

constexpr std::size_t kLeastKeyBytes = 16;
constexpr std::size_t kMostKeyBytes = 4096;

const remote::Client& load_client() {
  const Path path = own_directory() / "kjit/libkjit-redis.so";
  if (access(path.c_str(), F_OK) != 0) {
    fail(ErrorKind::kToolchain, "there is no {}; install libhiredis-dev and libssl-dev, and build kjit again", path);
  }
  const SharedLibrary module("the Redis client", path);
  const remote::Client* client = module.find<decltype(kjit_redis_client)>("kjit_redis_client")(KJIT_VERSION);
  if (client == nullptr) fail(ErrorKind::kToolchain, "{} is of another release of kjit", path);
  return *client;
}

/// Tools that write a secret to a file differ on whether a line end follows it.
std::string read_key(const Path& path) {
  const std::optional<InputFile> file = InputFile::open(path);
  if (!file) fail(ErrorKind::kIo, "KJIT_REMOTE_KEY_FILE names {}, which is not a file", path);
  std::string key(trim(file->read_all(kMostKeyBytes)));
  if (key.size() < kLeastKeyBytes) {
    fail(ErrorKind::kInvalidArgument,
         "KJIT_REMOTE_KEY_FILE holds fewer than {} bytes; make it with: openssl rand -hex 32", kLeastKeyBytes);
  }
  return key;
}

/// Moves the value in, which a braced list would copy.
Commands set_field(std::string command, std::string_view name, std::string_view part, std::string value) {
  Commands commands{{std::move(command), RemoteCache::key_of(name), std::string(part)}};
  commands[0].push_back(std::move(value));
  return commands;
}

}  // namespace

RemoteCache::RemoteCache(const Config& config, const Log& log, Counters& counters)
    : config_(&config),
      log_(&log),
      counters_(&counters),
      key_file_(absolute_path(config.remote_key_file)),
      asks_(remote::Address::parse(config.remote_cache), config.remote_timeout),
      posts_(asks_.address(), config.remote_timeout) {
  if (config.remote_timeout.count() <= 0) fail(ErrorKind::kInvalidArgument, "KJIT_REMOTE_TIMEOUT must be more than 0");
}

// Values.

std::optional<std::string> RemoteCache::get(std::string_view name, std::string_view part, Budget& budget) {
  const std::vector<Reply> replies = ask(Access::kRead, {{"HGET", key_of(name), std::string(part)}}, budget);
  return replies.empty() || replies[0].kind == Reply::Kind::kNil ? std::nullopt : open(name, part, replies[0].text);
}

std::map<std::string, std::string> RemoteCache::get_parts(std::string_view name) {
  Budget budget = config_->remote_timeout;
  return get_parts(name, budget);
}

std::map<std::string, std::string> RemoteCache::get_parts(std::string_view name, Budget& budget) {
  std::map<std::string, std::string> parts;
  for (const Reply& reply : ask(Access::kRead, {{"HGETALL", key_of(name)}}, budget)) {
    for (std::size_t index = 0; index + 1 < reply.items.size(); index += 2) {
      const std::string& part = reply.items[index];
      if (std::optional<std::string> bytes = open(name, part, reply.items[index + 1])) parts[part] = std::move(*bytes);
    }
  }
  return parts;
}

std::string RemoteCache::put_if_absent(std::string_view name, std::string bytes, std::string_view part) {
  Budget budget = config_->remote_timeout;
  if (std::optional<std::string> value = close(name, part, bytes)) {
    const std::vector<Reply> replies = ask(Access::kWrite, set_field("HSETNX", name, part, std::move(*value)), budget);
    if (!replies.empty() && replies[0].integer == 1) {
      ++counters_->remote_uploads;
      return bytes;
    }
  }
  if (std::optional<std::string> earlier = get(name, part, budget)) return std::move(*earlier);
  put(name, bytes, part, &budget);  // What stood there was refused.
  return bytes;
}

void RemoteCache::put(std::string_view name, std::string_view bytes, std::string_view part, Budget* budget) {
  std::optional<std::string> value = close(name, part, bytes);
  if (!value) return;
  Commands commands = set_field("HSET", name, part, std::move(*value));
  if (budget != nullptr) {
    if (!ask_on(posts_, Access::kWrite, std::move(commands), *budget).empty()) ++counters_->remote_uploads;
    return;
  }
  posts_.post(seal().client(), std::move(commands), [this](const Answer& answer) {
    if (accept(Access::kWrite, answer)) ++counters_->remote_uploads;
  });
}

void RemoteCache::put_hint(std::string_view name, std::string_view bytes, std::string_view part) {
  if (std::optional<std::string> value = close(name, part, bytes)) {
    post(Access::kWrite, set_field("HSET", name, part, std::move(*value)));
  }
}

std::optional<std::string> RemoteCache::close(std::string_view name, std::string_view part, std::string_view bytes) {
  constexpr std::size_t kRoomForSeal = 1024;
  const remote::Seal* seal = seal_for(Access::kWrite);
  if (seal == nullptr) return std::nullopt;
  try {
    if (bytes.size() + kRoomForSeal <= remote::kMostReplyBytes) return seal->close(name, part, bytes);
    refuse(name, "it is too large to be fetched, so it is not uploaded");
  } catch (const std::runtime_error& error) {
    back_off(Access::kWrite, error.what());
  }
  return std::nullopt;
}

std::optional<std::string> RemoteCache::open(std::string_view name, std::string_view part, std::string_view value) {
  try {
    return seal().open(name, part, value);
  } catch (const std::runtime_error& error) {
    refuse(name, error.what());
    return std::nullopt;
  }
}

// Requests.

const remote::Seal& RemoteCache::seal() {
  return seal_.get([&] { return remote::Seal(load_client(), key_file_.empty() ? "" : read_key(key_file_)); });
}

/// Null if no such request may be sent now.
const remote::Seal* RemoteCache::seal_for(Access access) {
  try {
    return allows(access) ? &seal() : nullptr;
  } catch (const Error& error) {
    back_off(Access::kRead, error.what());
    return nullptr;
  }
}

std::vector<Reply> RemoteCache::ask(Access access, Commands commands, Budget& budget) {
  return ask_on(asks_, access, std::move(commands), budget);
}

std::vector<Reply> RemoteCache::ask_on(const remote::Channel& channel, Access access, Commands commands,
                                       Budget& budget) {
  const remote::Seal* seal = seal_for(access);
  if (seal == nullptr || budget.count() <= 0) return {};
  const Clock::time_point start = Clock::now();
  Answer answer = timed(counters_->remote_nanoseconds,
                        [&] { return channel.ask(seal->client(), std::move(commands), start + budget); });
  budget -= Clock::now() - start;
  return accept(access, answer) ? std::move(answer.replies) : std::vector<Reply>();
}

void RemoteCache::post(Access access, Commands commands) {
  if (const remote::Seal* seal = seal_for(access)) {
    posts_.post(seal->client(), std::move(commands), [this, access](const Answer& answer) { accept(access, answer); });
  }
}

Answer RemoteCache::probe(Commands commands) {
  const remote::Client& client = seal().client();
  return asks_.ask(client, std::move(commands), Clock::now() + config_->remote_timeout);
}

// Faults.

bool RemoteCache::allows(Access access) const {
  const Clock::time_point now = Clock::now();
  if (access == Access::kWrite && (config_->remote_read_only || now < writes_.until.load())) return false;
  return now >= reads_.until.load();
}

bool RemoteCache::accept(Access access, const Answer& answer) {
  const auto error = std::ranges::find(answer.replies, Reply::Kind::kError, &Reply::kind);
  if (answer.is_oversized) {
    refuse("a value", answer.fault);  // The server works, and an upload will mend it.
  } else if (!answer.fault.empty()) {
    back_off(Access::kRead, answer.fault);
  } else if (error != answer.replies.end()) {
    back_off(access, remote::complaint(*error));
  } else {
    (access == Access::kRead ? reads_ : writes_).failures = 0;
    return true;
  }
  return false;
}

void RemoteCache::back_off(Access access, std::string_view fault) {
  ++counters_->remote_errors;
  BackOff& state = access == Access::kRead ? reads_ : writes_;
  const Clock::time_point now = Clock::now();
  if (now < state.until.load()) return;  // Another request met the same fault.
  const auto pause = config_->remote_timeout * std::min(kFirstPause << std::min(state.failures++, 8), kLongestPause);
  state.until = now + pause;
  (*log_)(state.has_warned.test_and_set() ? LogLevel::kInfo : LogLevel::kWarn,
          "remote cache {}: {}; {} it for the next {} s", address().shown(), fault,
          access == Access::kRead ? "going without" : "writing nothing to",
          std::chrono::duration<double>(pause).count());
}

void RemoteCache::refuse(std::string_view name, std::string_view why) {
  ++counters_->remote_errors;
  (*log_)(has_warned_of_value_.test_and_set() ? LogLevel::kInfo : LogLevel::kWarn, "remote cache {}: ignoring {}: {}",
          address().shown(), name, why);
}

}  // namespace kjit
