#include <elf.h>

#include "cache/entry.hpp"
#include "spec/family.hpp"
#include "support/fixture.hpp"
#include "support/nvrtc_copy.hpp"

namespace kjit::testing {
namespace {

Health worst(const std::vector<Finding>& findings, const std::string& subject) {
  Health health = Health::kOk;
  for (const Finding& finding : findings) {
    if (finding.subject == subject) health = std::max(health, finding.health);
  }
  return health;
}

TEST_CASE_METHOD(Fixture, "a compile error carries NVRTC's log, with file and line") {
  write_file(dir / "broken.cuh", "#include \"detail/bad.h\"\n__global__ void kernel() {}");
  write_file(dir / "detail/bad.h", "\n\nint x = no_such_name;");
  const std::string message = error_of(
      ErrorKind::kCompile, [&] { inspect({.name = "broken", .file = dir / "broken.cuh", .entries = {"kernel"}}); });
  CHECK_THAT(message, mentions("broken for sm_90") && mentions("detail/bad.h(3)") && mentions("no_such_name"));
  CHECK(cache_files().empty());
}

TEST_CASE_METHOD(Fixture, "a wrong entry point or option is named") {
  Declaration plain = plain_declaration("__global__ void kernel() {}");
  SECTION("entry point") { plain.entries = {"misspelled"}; }
  SECTION("option") { plain.options = {"--misspelled"}; }
  CHECK_THAT(error_of(ErrorKind::kCompile, [&] { inspect(plain); }), mentions("misspelled"));
}

TEST_CASE_METHOD(Fixture, "the compiler's warnings are logged") {
  inspect(plain_declaration("__global__ void kernel() { int never_used; }"));
  CHECK(log.count("never_used") == 1);
}

TEST_CASE_METHOD(Fixture, "an inspection reports shared memory and spills") {
  Declaration hungry = plain_declaration(R"(__global__ void kernel(volatile float* x) {
    __shared__ volatile float shared[300];
    float held[64];
    _Pragma("unroll") for (int i = 0; i < 64; ++i) held[i] = x[i];
    _Pragma("unroll") for (int i = 0; i < 64; ++i) shared[threadIdx.x] = held[63 - i];
  })");
  const Resources roomy = inspect(hungry).entries.at(0).resources;
  CHECK(roomy.shared_bytes == 1200);
  CHECK(roomy.registers >= 64);
  CHECK(roomy.spill_bytes == 0);
  hungry.options = {"--maxrregcount=32"};
  CHECK(inspect(hungry).entries.at(0).resources.spill_bytes > 0);
}

TEST_CASE("the build-id is read from the file") {
  // The link of this program sets it.
  CHECK(read_build_id(InputFile::open(build_directory() / "bin/kjit-test-host").value()) == "kjittest");
  const TempDir dir;
  CHECK(read_build_id(InputFile::open(write_file(dir / "short", "\177ELF\2")).value()).empty());
}

TEST_CASE_METHOD(Fixture, "an arch that NVRTC doesn't know is refused with those that it does") {
  Runtime runtime(config);
  CHECK_THAT(answer(runtime.can_use(fill(1), Target{99})), mentions("sm_99") && mentions("sm_80, sm_86"));
}

TEST_CASE_METHOD(Fixture, "without NVRTC a warm cache serves, and a miss says what is missing") {
  dispatch();
  config.nvrtc_library = dir / "libnvrtc.so.13";
  CHECK(dispatch().disk_hits == 1);
  CHECK_THAT(error_of(ErrorKind::kToolchain, [&] { dispatch(2); }),
             mentions("fill value=2 for sm_90 is not cached") && mentions(config.nvrtc_library));
  CHECK(worst(Runtime(config).diagnose(), "nvrtc") == Health::kError);
}

TEST_CASE_METHOD(Fixture, "a library that is not NVRTC is named") {
  config.nvrtc_library = GENERATE(true, false) ? fake_cuda_library() : write_file(dir / "libnvrtc.so.13", "text");
  CHECK_THAT(error_of(ErrorKind::kToolchain, [&] { dispatch(); }), mentions(config.nvrtc_library));
}

TEST_CASE_METHOD(Fixture, "NVRTC without its builtins is a no that names them") {
  config.nvrtc_library = copy_nvrtc_alone(config, dir / "alone");
  Runtime runtime(config);
  CHECK_THAT(answer(runtime.can_use(fill(1), kSm90)), mentions("libnvrtc-builtins.so") && mentions(dir / "alone"));
}

TEST_CASE_METHOD(Fixture, "NVRTC is found under the CUDA path, and compiles from there") {
  const Path copy = copy_nvrtc(config, dir / "wheel/lib");
  config.nvrtc_library.clear();
  config.cuda_path = {dir / "absent", dir / "wheel"};
  CHECK(Toolkit(config).find_nvrtc().path == copy);
  CHECK(dispatch().compiles == 1);
}

TEST_CASE_METHOD(Fixture, "a GPU newer than NVRTC gets the cubin of its family") {
  use_gpus("99");
  Runtime runtime(config);
  CHECK(answer(runtime.can_use(fill(1))) == "yes");
  CHECK(runtime.prewarm(std::array{fill(2)}).at(0).target.sm == 90);
  CHECK(worst(runtime.diagnose(), "nvrtc") == Health::kWarning);
  CHECK(dispatch(1).compiles == 0);
  CHECK(dispatch(2).compiles == 0);
}

TEST_CASE_METHOD(Fixture, "a GPU of a family that NVRTC doesn't know is a no that names both") {
  use_gpus("250");
  Runtime runtime(config);
  CHECK_THAT(answer(runtime.can_use(fill(1))), mentions("sm_250") && mentions("NVRTC 1"));
}

TEST_CASE_METHOD(Fixture, "a driver older than NVRTC is a no that names both versions") {
  const std::string compiler = Runtime(config).inspect(fill(1), kSm90).compiler;
  const int major = std::stoi(compiler.substr(compiler.find(' ')));
  use_gpus("90", std::to_string((major - 1) * 1000 + 80));
  Runtime runtime(config);
  const std::string reason = answer(runtime.can_use(fill(1)));
  CHECK_THAT(reason, mentions(compiler) && mentions("CUDA " + std::to_string(major - 1) + ".8"));
  CHECK(error_of(ErrorKind::kToolchain, [&] { runtime.kernel(fill(1)); }) == reason);
  CHECK(worst(runtime.diagnose(), "nvrtc") == Health::kError);

  use_gpus("90", std::to_string(major * 1000));
  CHECK(dispatch().disk_hits == 1);
}

TEST_CASE_METHOD(Fixture, "without a driver or a GPU, only a named arch can be served") {
  std::string cause = "CUDA_ERROR_NO_DEVICE";
  SECTION("no GPU") { use_gpus("none"); }
  SECTION("no driver") { cause = config.driver_library = dir / "libcuda.so.1"; }
  Runtime runtime(config);
  CHECK(answer(runtime.can_use(fill(1), kSm90)) == "yes");
  CHECK_THAT(answer(runtime.can_use(fill(1))), mentions(cause) && mentions("no arch was named"));
  CHECK_THAT(error_of(ErrorKind::kToolchain, [&] { runtime.kernel(fill(1)); }), mentions(cause));
}

TEST_CASE_METHOD(Fixture, "a healthy host has no complaints") {
  std::vector<std::string> subjects;
  for (const Finding& finding : Runtime(config).diagnose()) {
    INFO(finding.detail);
    CHECK(finding.health == Health::kOk);
    subjects.push_back(finding.subject);
  }
  CHECK(subjects == std::vector<std::string>{"driver", "gpu", "worker", "nvrtc", "cache"});
  CHECK(cache_files().empty());
}

TEST_CASE_METHOD(Fixture, "a cubin that can't launch is a no, and is not cached") {
  Declaration plain = plain_declaration("__global__ void kernel() {} __global__ void other() {}");
  std::string cause = "relocatable code";
  SECTION("relocatable code") { plain.options = {GENERATE("-rdc=true", "--device-c", "-Xptxas=-c")}; }
  SECTION("another arch") {
    plain.options = {"-Xptxas=-arch=sm_86"};
    cause = "another arch than sm_80";
  }
  SECTION("an entry that ptxas left out") {
    plain.options = {"-Xptxas=--entry=_Z5otherv"};
    cause = "no code for kernel";
  }
  SECTION("an entry that is only declared") {
    plain.source = "__global__ void kernel(); __global__ void other() {}";
    cause = "no code for kernel";
  }
  Runtime runtime(config);
  CHECK_THAT(answer(runtime.can_use(runtime.add(plain)(), kSm80)), mentions(cause));
  CHECK(cache_files().empty());
}

TEST_CASE_METHOD(Fixture, "an option that needs a file is refused by name") {
  Declaration plain = plain_declaration("__global__ void kernel() {}");
  plain.options = {GENERATE("--pch-dir=a", "--create-pch=a.pch", "-use-pch=a.pch", "--fdevice-time-trace=a")};
  Runtime runtime(config);
  CHECK_THAT(answer(runtime.can_use(runtime.add(plain)(), kSm90)), mentions("option " + plain.options[0]));
}

TEST_CASE_METHOD(Fixture, "a cached cubin that can't launch is a no too") {
  dispatch();
  Entry entry = decode_entry(read_file(cache_files().at(0)));
  entry.binary.cubin.at(offsetof(Elf64_Ehdr, e_type)) = ET_REL;
  write_file(cache_files().at(0), encode_entry(entry));
  CHECK_THAT(answer(Runtime(config).can_use(fill(1))), mentions("relocatable code"));
}

TEST_CASE_METHOD(Fixture, "a family's cubin serves a desktop GPU, and not a Jetson") {
  inspect(plain_declaration("__global__ void kernel() {}"), kSm80);
  config.no_compile = true;
  const Template plain(plain_declaration("__global__ void kernel() {}"));
  use_gpus("89");
  CHECK(answer(Runtime(config).can_use(plain())) == "yes");
  use_gpus("87");
  CHECK_THAT(answer(Runtime(config).can_use(plain())), mentions("--arch sm_87"));
  CHECK(worst(Runtime(config).diagnose(), "cache") == Health::kError);
  CHECK(first_of_family(Target{101}).sm == 101);
  CHECK(first_of_family(Target{103}).sm == 100);
}

TEST_CASE_METHOD(Fixture, "a driver gets the older of two NVRTCs only if it needs it") {
  const Path real = Toolkit(config).find_nvrtc().path;
  config.nvrtc_library.clear();
  config.cuda_path = {dir / "next", dir / "own"};
  write_file(dir / "next/lib/libnvrtc.so.15", "not a library");
  copy_nvrtc(Config{.nvrtc_library = real}, dir / "own/lib");
  use_gpus("90", "14000");
  CHECK(dispatch().compiles == 1);
  use_gpus("90", "15000");
  CHECK_THAT(answer(Runtime(config).can_use(fill(2))), mentions("libnvrtc.so.15"));
}

TEST_CASE_METHOD(Fixture, "headers of another release are named by a compile error, and by the doctor") {
  write_file(dir / "other/include/cuda.h", "#define CUDA_VERSION 99000");
  write_file(dir / "other/include/cuda_fp16.h", "__FROM_A_LATER_NVRTC struct half {};");
  config.cuda_path.insert(config.cuda_path.begin(), dir / "other");
  const auto including = [&](const std::string& header) {
    const Declaration plain = plain_declaration("#include <" + header + ">\n__global__ void kernel() {}");
    return error_of(ErrorKind::kCompile, [&] { inspect(plain); });
  };
  const std::string folder = dir / "other/include";
  CHECK_THAT(including("cuda_fp16.h"), mentions(folder + " (CUDA 99.0)") && mentions("another major version"));
  CHECK_THAT(including("absent.h"), mentions("looked for in " + folder));
  CHECK(worst(Runtime(config).diagnose(), "nvrtc") == Health::kWarning);
}

TEST_CASE_METHOD(Fixture, "the doctor warns of a CUDA path that leads nowhere") {
  config.cuda_path.push_back(dir / "absent");
  CHECK(worst(Runtime(config).diagnose(), "nvrtc") == Health::kWarning);
}

}  // namespace
}  // namespace kjit::testing
