#include "remote/channel.hpp"

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <utility>

#include "base/once.hpp"
#include "base/text_file.hpp"
#include "base/thread.hpp"

namespace kjit::remote {
namespace {

/// A pod's start takes one connection, and a fleet at rest none.
constexpr std::chrono::seconds kLinger{2};

/// For a thread to see that its time is up. Only a name lookup, which can't be cut short, should take longer.
constexpr std::chrono::milliseconds kGrace{250};

struct Request {
  Commands commands;
  std::optional<Deadline> deadline;  ///< If empty, the time runs from its turn.
  std::function<void(Answer&)> then;
};

/// A channel's state in one process, which its thread may keep after the channel has gone.
struct Line {
  const Client* client;
  Address address;
  std::chrono::milliseconds timeout;
  std::list<Request> waiting{};
  std::thread thread{};
  std::optional<Deadline> closing_time{};  ///< No exchange goes on past it, and no answer is reported.
  bool is_serving = false;
  bool is_reporting = false;

  bool is_closed() const { return closing_time && Clock::now() >= *closing_time; }
};

/// Waits for a thread that has stopped serving to end. OpenSSL frees a thread's state as it ends and all threads' at
/// exit, and frees it twice if the two overlap.
void let_thread_go(Line& line) {
  if (line.thread.joinable()) line.is_serving ? line.thread.detach() : line.thread.join();
}

std::unique_ptr<Connection> log_in(const Line& line, Deadline deadline) {
  const Address& address = line.address;
  std::unique_ptr<Connection> connection = line.client->connect(address, deadline);
  if (!address.password.empty() || !address.user.empty()) {
    Commands auth{{"AUTH", address.password}};
    if (!address.user.empty()) auth[0].insert(auth[0].begin() + 1, address.user);
    // The server's own words are left out, since they may quote the command.
    if (connection->exchange(auth, deadline)[0].kind == Reply::Kind::kError) {
      throw std::runtime_error("the server refused the user name or password");
    }
  }
  if (address.database != 0) {
    const Reply reply = connection->exchange({{"SELECT", std::to_string(address.database)}}, deadline)[0];
    if (reply.kind == Reply::Kind::kError) throw std::runtime_error("cannot select the database: " + complaint(reply));
  }
  return connection;
}

Answer send(const Line& line, std::unique_ptr<Connection>& connection, const Commands& commands, Deadline deadline) {
  const bool is_reused = connection != nullptr;
  try {
    if (!is_reused) connection = log_in(line, deadline);
    return {.replies = connection->exchange(commands, deadline)};
  } catch (const std::length_error& error) {
    connection.reset();
    return {.fault = error.what(), .is_oversized = true};
  } catch (const std::exception& error) {
    connection.reset();
    // The server may have restarted since the last request. Every command of kjit's is safe to repeat.
    return is_reused ? send(line, connection, commands, deadline) : Answer{.fault = error.what()};
  }
}

class Switchboard {
 public:
  void submit(const Channel& channel, const Client& client, Request request) {
    std::unique_lock lock(mutex_);
    if (is_exiting_ && !request.deadline) return;  // Nobody waits for it, and there is nothing to warn of.
    std::shared_ptr<Line>& line = lines_[&channel];
    if (!line) line = std::make_shared<Line>(Line{&client, channel.address(), channel.timeout()});
    if (!line->is_serving && !is_exiting_) {
      let_thread_go(*line);
      line->thread = start_thread([this, line] { serve(*line); });
      line->is_serving = line->thread.joinable();
    }
    if (!line->is_serving) {
      lock.unlock();
      Answer answer{.fault = "cannot start a thread"};
      return request.then(answer);
    }
    line->waiting.push_back(std::move(request));
    changed_.notify_all();
    // A forked child inherits the registration.
    if (static constinit std::atomic_flag registered; !registered.test_and_set()) {
      static_cast<void>(std::atexit([] { for_this_process<Switchboard>().close(nullptr); }));
    }
  }

  /// Null stands for every channel, and for good.
  void close(const Channel* channel) {
    std::unique_lock lock(mutex_);
    is_exiting_ |= channel == nullptr;
    const Deadline start = Clock::now();
    std::vector<std::shared_ptr<Line>> closing;
    for (const auto& [owner, line] : lines_) {
      if (channel != nullptr && owner != channel) continue;
      line->closing_time = line->closing_time.value_or(start + line->timeout);
      closing.push_back(line);
    }
    lines_.erase(channel);
    changed_.notify_all();
    for (const std::shared_ptr<Line>& line : closing) {
      changed_.wait_until(lock, line->closing_time.value_or(start) + kGrace, [&] { return !line->is_serving; });
      changed_.wait(lock, [&] { return !line->is_reporting; });
      let_thread_go(*line);
    }
  }

 private:
  void serve(Line& line) {
    std::unique_ptr<Connection> connection;
    std::unique_lock lock(mutex_);
    while (!line.is_closed()) {
      changed_.wait_for(lock, kLinger, [&] { return !line.waiting.empty() || line.closing_time; });
      if (line.waiting.empty()) break;
      std::list<Request> served;
      served.splice(served.end(), line.waiting, line.waiting.begin());
      const Request& first = served.front();
      const Deadline deadline =
          std::min(first.deadline.value_or(Clock::now() + line.timeout), line.closing_time.value_or(Deadline::max()));
      lock.unlock();
      Answer answer = send(line, connection, first.commands, deadline);
      lock.lock();
      if (line.is_closed()) break;

      // Those behind it would each wait as long to learn the same.
      if (!answer.fault.empty() && !answer.is_oversized) served.splice(served.end(), line.waiting);
      line.is_reporting = true;
      lock.unlock();
      for (const Request& request : served) request.then(answer);
      lock.lock();
      line.is_reporting = false;
      changed_.notify_all();
    }
    connection.reset();
    line.is_serving = false;
    changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<const Channel*, std::shared_ptr<Line>> lines_;
  bool is_exiting_ = false;
};

}  // namespace

std::string complaint(const Reply& error) {
  constexpr std::size_t kMostCharacters = 160;
  return "the server says: " + excerpt(error.text, kMostCharacters);
}

Channel::Channel(Address address, std::chrono::milliseconds timeout)
    : address_(std::move(address)), timeout_(timeout) {}

Channel::~Channel() { for_this_process<Switchboard>().close(this); }

Answer Channel::ask(const Client& client, Commands commands, Deadline deadline) const {
  struct Slot {
    std::atomic<int> is_filled{0};
    Answer answer;
  };
  const auto slot = std::make_shared<Slot>();
  const auto fill = [slot](Answer& answer) {
    slot->answer = {std::move(answer.replies), answer.fault, answer.is_oversized};
    slot->is_filled = 1;
    wake_all(slot->is_filled);
  };
  for_this_process<Switchboard>().submit(*this, client, {std::move(commands), deadline, fill});

  struct Late {};
  try {
    const Duty watch_clock([&](Progress) {
      if (Clock::now() >= deadline) throw Late();
    });
    wait_while(slot->is_filled, 0);
  } catch (const Late&) {
    return {.fault = "no answer within KJIT_REMOTE_TIMEOUT"};
  }
  return std::move(slot->answer);
}

void Channel::post(const Client& client, Commands commands, std::function<void(Answer&)> then) const {
  for_this_process<Switchboard>().submit(*this, client, {std::move(commands), std::nullopt, std::move(then)});
}

}  // namespace kjit::remote
