#include <atomic>
#include <stdexcept>
#include <thread>

#include "remote/channel.hpp"
#include "support/fixture.hpp"

namespace kjit::testing {
namespace {

using Clock = remote::Deadline::clock;
using std::chrono::milliseconds;

struct KeylessClient : remote::Client {
  std::string mac(std::string_view /*key*/, std::string_view /*bytes*/) const override { return {}; }
  bool is_mac(std::string_view /*claimed*/, std::string_view /*key*/, std::string_view /*bytes*/) const override {
    return false;
  }
  std::string libraries() const override { return {}; }
};

std::atomic<int> threads_ended{0};

/// As OpenSSL does: it keeps something for each thread, and frees that as the thread ends.
void keep_state_for_this_thread() {
  struct State {
    ~State() {
      std::this_thread::sleep_for(milliseconds(200));
      ++threads_ended;
    }
  };
  thread_local const State state;
}

struct NoServer final : KeylessClient {
  std::unique_ptr<remote::Connection> connect(const remote::Address& /*address*/,
                                              remote::Deadline /*deadline*/) const override {
    keep_state_for_this_thread();
    throw std::runtime_error("no server");
  }
};

/// Its server answers one request, slowly, and no other. It is also a little late to see a deadline pass.
struct TiringServer final : KeylessClient {
  struct Line final : remote::Connection {
    std::vector<remote::Reply> exchange(const remote::Commands& /*commands*/, remote::Deadline deadline) override {
      if (has_answered.test_and_set()) {
        std::this_thread::sleep_until(deadline + milliseconds(10));
        throw std::runtime_error("late");
      }
      std::this_thread::sleep_for(milliseconds(500));
      return {remote::Reply()};
    }
  };

  std::unique_ptr<remote::Connection> connect(const remote::Address& /*address*/,
                                              remote::Deadline /*deadline*/) const override {
    keep_state_for_this_thread();
    return std::make_unique<Line>();
  }

  static inline std::atomic_flag has_answered;
};

TEST_CASE("a closed channel's thread has ended, so exit can't free its state a second time") {
  threads_ended = 0;
  const NoServer client;
  {
    const remote::Channel channel({}, kPatience);
    CHECK(channel.ask(client, {{"PING"}}, Clock::now() + kPatience).fault == "no server");
  }
  CHECK(threads_ended == 1);
}

TEST_CASE("closing gives all uploads one timeout, and then ends the rest and their thread without a word") {
  threads_ended = 0;
  static const TiringServer client;
  std::vector<std::string> faults;
  {
    const remote::Channel channel({}, milliseconds(1500));
    for (int upload = 0; upload < 5; ++upload) {
      channel.post(client, {{"PING"}}, [&](const remote::Answer& answer) { faults.push_back(answer.fault); });
    }
  }
  CHECK(threads_ended == 1);
  CHECK(faults == std::vector<std::string>{""});
}

}  // namespace
}  // namespace kjit::testing
