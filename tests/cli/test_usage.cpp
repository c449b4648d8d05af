// What every command shares, and those that only describe: list and doctor.

#include <utility>

#include "cli/user.hpp"
#include "kjit/version.h"

namespace kjit::testing {

TEST_CASE("version and help go to stdout, on a host with neither driver nor NVRTC") {
  User user;
  user.remove_driver();
  user.remove_nvrtc();
  CHECK(user.kjit("--version").out == "kjit " KJIT_VERSION "\n");
  const Finished help = user.kjit("--help");
  CHECK(help.status == 0);
  CHECK(help.err.empty());
  for (const char* command : {"list", "can-use", "prewarm", "cache", "inspect", "doctor", "selftest", "bench"}) {
    CHECK_THAT(help.out, mentions(command));
    CHECK(user.kjit(std::string(command) + " --help").status == 0);
  }
}

TEST_CASE("bad usage exits with 2, names the cause on stderr, and writes nothing") {
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"", "list, can-use, prewarm"},
      {"warm", "'warm' is not a command"},
      {"cache", "ls, verify, clear"},
      {"cache wipe", "ls, verify, clear"},
      {"cache ls clear", "clear"},
      {"list --loud", "--loud"},
      {"list nope", "store_cache"},
      {"selftest nope", "store_cache"},
      {"bench nope", "store_cache"},
      {"can-use", "kernel"},
      {"can-use nope", "unknown kernel 'nope'"},
      {"can-use store_cache", "row_bytes is missing"},
      {"can-use store_cache rows=8", "v_row_bytes"},
      {"can-use store_cache 2048", "not name=value"},
      {"can-use store_cache row_bytes=wide", "row_bytes=wide"},
      {"can-use store_cache row_bytes=99999999999999999999", "row_bytes=99999999999999999999"},
      {"can-use store_cache row_bytes=8 row_bytes=16", "twice"},
      {"can-use store_cache row_bytes=8,16", "not a list"},
      {"can-use store_cache row_bytes=8 --arch 80,90", "one architecture"},
      {"inspect store_cache row_bytes=8 --arch hopper", "sm_90, 90 or 9.0"},
      {"prewarm row_bytes=8", "unknown kernel"},
      {"prewarm --arch 90,", "unknown arch"},
      {"prewarm --arch ''", "arch"},
      {"prewarm --jobs 0", "--jobs"},
      {"prewarm --jobs=-1", "--jobs"},
  };
  const User user;
  for (const auto& [arguments, cause] : mistakes) {
    INFO("kjit " << arguments);
    const Finished finished = user.kjit(arguments);
    CHECK(finished.status == 2);
    CHECK(finished.out.empty());
    CHECK_THAT(finished.err, mentions(cause));
  }
  CHECK(files_under(user.home()).empty());
}

TEST_CASE("with JSON asked for, an error is an object too") {
  const User user;
  CHECK_THAT(text_of(user.json("list nope", 2).at("error")), mentions("unknown kernel 'nope'"));
  CHECK_THAT(text_of(user.json("list --loud", 2).at("error")), mentions("--loud"));
  CHECK_THAT(text_of(user.json("list 'not\xff-utf8'", 2).at("error")), mentions("-utf8"));
}

TEST_CASE("a malformed setting is bad usage") {
  User user;
  user.set("KJIT_COMPILE_TIMEOUT", "soon");
  CHECK_THAT(text_of(user.json("doctor", 2).at("error")), mentions("KJIT_COMPILE_TIMEOUT=soon"));
}

TEST_CASE("output that can't be written is a failure") {
  const Finished finished = User().kjit("list --json >/dev/full");
  CHECK(finished.status == 1);
  CHECK_THAT(finished.err, mentions("cannot write"));
}

TEST_CASE("list describes a kernel's parameters, and needs neither driver nor NVRTC") {
  User user;
  user.remove_driver();
  user.remove_nvrtc();
  const Json kernel = element_with(user.json("list").at("kernels"), "name", "store_cache");
  CHECK(user.json("list store_cache").at("kernels") == Json::array({kernel}));
  CHECK(kernel.at("min_target") == "sm_80");

  const Json row_bytes = element_with(kernel.at("params"), "name", "row_bytes");
  CHECK(row_bytes.at("type") == "integer");
  CHECK_FALSE(row_bytes.contains("default"));
  CHECK(element_with(kernel.at("params"), "name", "v_row_bytes").at("default_from") == "row_bytes");
  CHECK(element_with(kernel.at("params"), "name", "pdl").at("default") == "auto");
  CHECK_THAT(user.kjit("list").out, mentions("store_cache") && mentions("a multiple of 4"));
}

TEST_CASE("doctor finds every part of a healthy host") {
  const User user;
  const Json report = user.json("doctor");
  CHECK(report.at("ok") == true);
  for (const char* subject : {"driver", "gpu", "nvrtc", "worker", "cache"}) {
    CHECK(element_with(report.at("findings"), "subject", subject).at("health") == "ok");
  }
  CHECK_THAT(user.kjit("doctor").out, mentions("sm_90") && mentions(user.cache()));
}

TEST_CASE("doctor warns of a missing driver, and fails for a missing NVRTC") {
  User user;
  user.remove_driver();
  CHECK(element_with(user.json("doctor").at("findings"), "subject", "driver").at("health") == "warning");

  user.remove_nvrtc();
  const Json report = user.json("doctor", 1);
  CHECK(report.at("ok") == false);
  CHECK(element_with(report.at("findings"), "subject", "nvrtc").at("health") == "error");
  CHECK_THAT(user.kjit("doctor").out, mentions("no-libnvrtc.so") && mentions("fix: install NVRTC"));
}

}  // namespace kjit::testing
