#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <thread>

#include "remote/channel.hpp"
#include "support/fixture.hpp"

namespace kjit::testing {
namespace {

using Clock = remote::Deadline::clock;

struct KeylessClient : remote::Client {
  std::string mac(std::string_view /*key*/, std::string_view /*bytes*/) const override { return {}; }
  bool is_mac(std::string_view /*claimed*/, std::string_view /*key*/, std::string_view /*bytes*/) const override {
    return false;
  }
  std::string libraries() const override { return {}; }
};

/// Like OpenSSL, it keeps something for each thread, and frees that as the thread ends.
struct SlowToLeave final : KeylessClient {
  struct State {
    ~State() {
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
      ++freed;
    }
  };

  std::unique_ptr<remote::Connection> connect(const remote::Address& /*address*/,
                                              remote::Deadline /*deadline*/) const override {
    thread_local const State state;
    throw std::runtime_error("no server");
  }

  static inline std::atomic<int> freed{0};
};

struct SlowToAnswer final : KeylessClient {
  struct Line final : remote::Connection {
    std::vector<remote::Reply> exchange(const remote::Commands& /*commands*/, remote::Deadline deadline) override {
      last_deadline = deadline;
      const remote::Deadline answered = Clock::now() + std::chrono::milliseconds(300);
      std::this_thread::sleep_until(std::min(answered, deadline));
      if (deadline < answered) throw std::runtime_error("late");
      return {remote::Reply()};
    }
  };

  std::unique_ptr<remote::Connection> connect(const remote::Address& /*address*/,
                                              remote::Deadline /*deadline*/) const override {
    return std::make_unique<Line>();
  }

  static inline std::atomic<remote::Deadline> last_deadline{};
};

TEST_CASE("a closed channel's thread has ended, so exit can't free its state a second time") {
  const SlowToLeave client;
  {
    const remote::Channel channel({}, kPatience);
    CHECK(channel.ask(client, {{"PING"}}, Clock::now() + kPatience).fault == "no server");
  }
  CHECK(SlowToLeave::freed == 1);
}

TEST_CASE("no upload goes on after its channel has closed, however many were waiting") {
  static const SlowToAnswer client;
  {
    const remote::Channel channel({}, std::chrono::milliseconds(500));
    REQUIRE(channel.ask(client, {{"PING"}}, Clock::now() + kPatience).fault.empty());
    for (int upload = 0; upload < 100; ++upload) channel.post(client, {{"PING"}}, [](remote::Answer& /*answer*/) {});
  }
  CHECK(SlowToAnswer::last_deadline.load() <= Clock::now());
}

}  // namespace
}  // namespace kjit::testing
