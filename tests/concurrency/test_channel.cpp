#include <atomic>
#include <stdexcept>
#include <thread>

#include "remote/channel.hpp"
#include "support/fixture.hpp"

namespace kjit::testing {
namespace {

/// Like OpenSSL, it keeps something for each thread, and frees that as the thread ends.
struct SlowToLeave final : remote::Client {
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
  std::string mac(std::string_view /*key*/, std::string_view /*bytes*/) const override { return {}; }
  bool is_mac(std::string_view /*claimed*/, std::string_view /*key*/, std::string_view /*bytes*/) const override {
    return false;
  }
  std::string libraries() const override { return {}; }

  static inline std::atomic<int> freed{0};
};

TEST_CASE("a closed channel's thread has ended, so exit can't free its state a second time") {
  const SlowToLeave client;
  {
    const remote::Channel channel({}, kPatience);
    CHECK(channel.ask(client, {{"PING"}}, std::chrono::steady_clock::now() + kPatience).fault == "no server");
  }
  CHECK(SlowToLeave::freed == 1);
}

}  // namespace
}  // namespace kjit::testing
