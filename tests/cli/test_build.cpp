// The commands that compile: can-use, prewarm and inspect.

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "cli/user.hpp"

namespace kjit::testing {
namespace {

class Terminal {
 public:
  Terminal() : screen_(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)) { REQUIRE(unlockpt(screen_) == 0); }
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal() { close(screen_); }

  std::string path() const { return ptsname(screen_); }

  /// All that was written by a program that has closed it.
  std::string shown() const {
    std::string text;
    std::array<char, 256> chunk{};
    for (ssize_t size = 0; (size = read(screen_, chunk.data(), chunk.size())) > 0;) {
      text.append(chunk.data(), static_cast<std::size_t>(size));
    }
    return text;
  }

 private:
  int screen_;
};

}  // namespace

TEST_CASE("can-use says yes only after a real build, however the arch is spelled") {
  User user;
  user.remove_driver();
  for (const std::string arch : {"sm_90", "90", "9.0"}) {
    const Finished finished = user.kjit("can-use --arch " + arch + " store_cache row_bytes=2048");
    CHECK(finished.status == 0);
    CHECK(finished.out == "yes\n");
    CHECK(finished.err.empty());
    CHECK(user.entries().size() == 1);
  }
  CHECK(user.json("can-use store_cache row_bytes=2048 --arch 90") == Json::parse(R"({
    "kernel": "store_cache", "params": {"row_bytes": 2048, "v_row_bytes": 2048, "pdl": true},
    "target": "sm_90", "supported": true, "reason": ""})"));
}

TEST_CASE("can-use says no once, with the reason, and exits with 1") {
  User user;
  const auto refusal = [&](const std::string& arguments) {
    const Finished finished = user.kjit("can-use store_cache " + arguments);
    CHECK(finished.status == 1);
    CHECK(finished.out.starts_with("no: "));
    CHECK(finished.err.empty());
    return finished.out;
  };
  CHECK_THAT(refusal("row_bytes=2047"), mentions("row_bytes=2047 is not a multiple of 4"));
  CHECK_THAT(refusal("row_bytes=64 --arch 75"), mentions("sm_80 or later"));
  CHECK_THAT(refusal("row_bytes=64 pdl=true --arch 80"), mentions("pdl=true needs sm_90"));
  CHECK_THAT(refusal("row_bytes=64 --arch sm_999"), mentions("sm_999") && mentions("sm_80"));
  CHECK(user.json("can-use store_cache row_bytes=0", 1).at("supported") == false);

  user.remove_nvrtc();
  CHECK_THAT(refusal("row_bytes=64"), mentions("no-libnvrtc.so"));
  user.remove_driver();
  CHECK_THAT(refusal("row_bytes=64"), mentions("no-libcuda.so"));
}

TEST_CASE("the command that a miss prints does fix it") {
  User user;
  user.set("KJIT_NO_COMPILE", "1");
  const std::string question = "can-use store_cache row_bytes=64 v_row_bytes=32";
  const std::string reason = text_of(user.json(question, 1).at("reason"));
  const std::string prompt = "run: kjit ";
  REQUIRE_THAT(reason, mentions(prompt));
  CHECK(user.json(reason.substr(reason.find(prompt) + prompt.size())).at("compiled") == 1);
  CHECK(user.kjit(question).status == 0);
}

TEST_CASE("prewarm builds every combination once, and then needs no compiler") {
  User user;
  user.remove_driver();
  const std::string request = "prewarm store_cache row_bytes=64,128,64 v_row_bytes=32 --arch sm_80,9.0 --jobs 2";
  const auto built = [](int row_bytes, const char* target, bool pdl) {
    return Json{{"kernel", "store_cache"},
                {"params", {{"row_bytes", row_bytes}, {"v_row_bytes", 32}, {"pdl", pdl}}},
                {"target", target},
                {"status", "compiled"}};
  };
  const Json kernels = Json::array(
      {built(64, "sm_80", false), built(64, "sm_90", true), built(128, "sm_80", false), built(128, "sm_90", true)});
  CHECK(user.json(request) == Json({{"compiled", 4}, {"cached", 0}, {"failed", 0}, {"kernels", kernels}}));
  CHECK(user.entries().size() == 4);

  user.remove_nvrtc();
  const Finished again = user.kjit(request);
  CHECK(again.status == 0);
  CHECK_THAT(again.out, mentions("0 compiled, 4 cached, 0 failed"));
  CHECK(again.err.empty());
}

TEST_CASE("the arch defaults to the local GPUs, and with none the error names the option") {
  User user;
  user.set("KJIT_FAKE_CUDA_GPUS", "86,90,86");
  const Json kernels = user.json("prewarm store_cache row_bytes=64").at("kernels");
  REQUIRE(kernels.size() == 2);
  CHECK(kernels.at(0).at("target") == "sm_86");
  CHECK(kernels.at(1).at("target") == "sm_90");

  user.set("KJIT_FAKE_CUDA_GPUS", "none");
  for (const char* arguments : {"prewarm", "prewarm --dry-run", "inspect store_cache row_bytes=64"}) {
    CHECK_THAT(text_of(user.json(arguments, 1).at("error")), mentions("--arch sm_90"));
  }
}

TEST_CASE("a dry run tells cached from missing, and compiles nothing") {
  const User user;
  user.json("prewarm store_cache row_bytes=64");
  const Json report = user.json("prewarm store_cache row_bytes=64,128,6,128 --dry-run", 1);
  REQUIRE(report.at("kernels").size() == 3);
  for (std::size_t index = 0; const char* status : {"cached", "missing", "failed"}) {
    CHECK(report.at("kernels").at(index++).at("status") == status);
    CHECK(report.at(status) == 1);
  }
  CHECK(report.at("compiled") == 0);
  CHECK(user.entries().size() == 1);
}

TEST_CASE("with no selection, prewarm takes the common set of every kernel") {
  const User user;
  const Json everything = user.json("prewarm --dry-run").at("kernels");
  const Json listing = user.json("list");
  std::size_t total = 0;
  for (const Json& kernel : listing.at("kernels")) {
    const std::string name = text_of(kernel.at("name"));
    CHECK(element_with(everything, "kernel", name).at("status") == "missing");
    total += user.json("prewarm --dry-run " + name).at("kernels").size();
  }
  CHECK(everything.size() == total);
  CHECK_THAT(user.kjit("prewarm store_cache --dry-run").out, mentions("store_cache row_bytes=2048\n"));
}

TEST_CASE("one failed build fails prewarm, but not the other builds") {
  const User user;
  const Json report = user.json("prewarm store_cache row_bytes=6,64", 1);
  CHECK(report.at("compiled") == 1);
  CHECK(report.at("failed") == 1);
  CHECK_THAT(text_of(element_with(report.at("kernels"), "status", "failed").at("error")), mentions("row_bytes=6 "));
  CHECK_THAT(user.kjit("prewarm store_cache row_bytes=6,64").err, mentions("row_bytes=6 is not a multiple of 4"));
}

TEST_CASE("prewarm names a missing NVRTC") {
  User user;
  user.remove_nvrtc();
  const Finished finished = user.kjit("prewarm store_cache row_bytes=64");
  CHECK(finished.status == 1);
  CHECK_THAT(finished.err, mentions("no-libnvrtc.so"));
}

TEST_CASE("an unwritable cache fails prewarm, and only warns in can-use") {
  const User user;
  write_file(user.cache(), "a file where the directory should be, which stops root too");
  const Json report = user.json("prewarm store_cache row_bytes=64", 1);
  CHECK(report.at("failed") == 1);
  CHECK_THAT(text_of(report.at("kernels").at(0).at("error")), mentions(user.cache()));

  const Finished answer = user.kjit("can-use store_cache row_bytes=64");
  CHECK(answer.out == "yes\n");
  CHECK_THAT(answer.err, mentions(user.cache()));
}

TEST_CASE("the progress bar is drawn on a terminal, and nowhere else") {
  User user;
  user.set("TERM", "xterm");
  const std::string request = "prewarm store_cache row_bytes=64,128";
  const Terminal terminal;
  REQUIRE(user.json(request + " 2>" + terminal.path()).at("compiled") == 2);
  CHECK_THAT(terminal.shown(), mentions("] 1/2") && mentions("] 2/2"));
  CHECK(user.kjit(request).err.empty());
}

TEST_CASE("inspect shows what went into a build and what came out") {
  const User user;
  const std::string request = "inspect store_cache row_bytes=256 --arch 80";
  const Json report = user.json(request);
  CHECK(report.at("target") == "sm_80");
  CHECK(report.at("cached") == false);
  CHECK(text_of(element_with(report.at("sources"), "name", "kjit/store_cache.cuh").at("digest")).size() == 32);
  const Json& entry = report.at("entries").at(0);
  CHECK_THAT(text_of(entry.at("expression")), mentions("256"));
  CHECK(entry.at("registers") > 0);
  CHECK(entry.at("spill_bytes") == 0);

  REQUIRE(user.entries().size() == 1);
  CHECK_THAT(user.entries().front().string(), mentions(text_of(report.at("key"))));
  CHECK_THAT(user.kjit(request).out, mentions(text_of(report.at("key"))) && mentions(", cached"));
  CHECK_THAT(text_of(user.json("inspect store_cache row_bytes=6", 1).at("error")), mentions("multiple of 4"));
}

TEST_CASE("inspect gives the PTX and the cubin on request") {
  const User user;
  const std::string request = "inspect store_cache row_bytes=256";
  const Finished finished = user.kjit(request + " --ptx --cubin out.cubin");
  CHECK(finished.out.starts_with("//"));
  CHECK_THAT(finished.out, mentions(".target sm_90") && mentions("griddepcontrol.wait"));

  const Json report = user.json(request + " --ptx");
  CHECK_THAT(text_of(report.at("ptx")), mentions(".target sm_90"));
  const std::string cubin = read_file(user.home() / "out.cubin");
  CHECK(cubin.starts_with("\177ELF"));
  CHECK(report.at("cubin_bytes") == cubin.size());

  CHECK_THAT(text_of(user.json(request + " --cubin nowhere/out.cubin", 1).at("error")),
             mentions("nowhere/out.cubin: No such file"));
}

}  // namespace kjit::testing
