// selftest and bench, as far as they go without a GPU.

#include <cmath>

#include "cli/user.hpp"

namespace kjit::testing {
namespace {

void use_idle_gpu(User& user) { user.set("KJIT_DRIVER_LIBRARY", build_directory() / "lib/libkjit_idle_cuda.so"); }

}  // namespace

TEST_CASE("selftest and bench fail without a GPU, and say why") {
  const std::string command = GENERATE("selftest", "bench");
  User user;
  user.set("KJIT_FAKE_CUDA_GPUS", "none");
  CHECK_THAT(text_of(user.json(command, 1).at("error")), mentions("needs a GPU") && mentions("CUDA_ERROR_NO_DEVICE"));
  user.remove_driver();
  CHECK_THAT(text_of(user.json(command, 1).at("error")), mentions("needs a GPU") && mentions("no-libcuda.so"));
}

TEST_CASE("selftest covers every kernel, and fails each check on a GPU that computes nothing") {
  User user;
  use_idle_gpu(user);
  user.set("KJIT_CACHE_READ_DIRS", build_directory() / "tests/kernels/cache");  // Only to save time.
  const Json report = user.json("selftest", 1);
  CHECK(report.at("passed") == 0);
  CHECK(report.at("failed") == report.at("checks").size());
  const Json listing = user.json("list");
  for (const Json& kernel : listing.at("kernels")) {
    const Json check = element_with(report.at("checks"), "kernel", text_of(kernel.at("name")));
    CHECK_THAT(text_of(check.at("error")), mentions("expected"));
  }
}

TEST_CASE("selftest and bench write to a log as they go, and not only at the end") {
  const std::string command = GENERATE("selftest", "bench");
  User user;
  use_idle_gpu(user);
  user.set("KJIT_LOG", "info");
  const std::string log = user.kjit(command + " store_cache 2>&1").out;
  REQUIRE_THAT(log, mentions("compiled "));
  CHECK(log.find("(sm_90)\n") < log.rfind("compiled "));
}

TEST_CASE("bench divides a replay among its launches, and leaves no files behind") {
  User user;
  use_idle_gpu(user);
  user.set("KJIT_IDLE_CUDA_STORES", "1");
  user.set("TMPDIR", user.home());
  const Json report = user.json("bench store_cache");
  CHECK(report.at("target") == "sm_90");
  CHECK_FALSE(text_of(report.at("gpu")).empty());
  const Json& op = report.at("kernels").at(0);
  CHECK(op.at("cases").size() == 15);

  // Every replay takes 1000 us here. It rotates through 256 MiB in at most 128 sets, and has at least 32 launches.
  const auto launches = [&](const std::string& label) {
    return std::lround(1000 / element_with(op.at("cases"), "case", label).at("us").get<double>());
  };
  CHECK(launches("row_bytes=256 tokens=1") == 128);
  CHECK(launches("row_bytes=8192 tokens=256") == 64);
  CHECK(launches("row_bytes=8192 tokens=16384") == 32);

  CHECK(op.at("host_call").at("bare_us") > 0);
  CHECK(op.at("cold_build_us") > op.at("disk_hit_us"));
  CHECK(op.at("disk_hit_us") > op.at("driver_load_us"));
  CHECK(std::filesystem::is_empty(user.home()));
}

TEST_CASE("bench gives no time for a wrong output, and goes on to the next case") {
  User user;
  use_idle_gpu(user);
  const Json op = user.json("bench store_cache", 1).at("kernels").at(0);
  CHECK(op.at("cases").empty());
  CHECK_FALSE(op.contains("host_call"));
  REQUIRE(op.at("errors").size() == 16);
  CHECK_THAT(text_of(op.at("errors").at(0)), mentions("k_cache: ") && mentions("bytes differ"));
}

}  // namespace kjit::testing
