// Which NVRTC and which headers are chosen. The libraries are placeholders, since the search loads none.

#include "compile/header_report.hpp"
#include "compile/toolkit.hpp"
#include "support/fixture.hpp"

namespace kjit::testing {
namespace {

struct Installs : Fixture {
  Installs() { config.nvrtc_library.clear(); }

  /// A root of the CUDA path, as a toolkit or CUDA 13's wheels lay it out.
  Path install(const std::string& name, int major) {
    write_file(dir / name / "include/cuda_runtime_api.h",
               "#define CUDART_VERSION  " + std::to_string(major * 1000 + 20));
    config.cuda_path.push_back(dir / name);
    return write_file(dir / name / ("lib/libnvrtc.so." + std::to_string(major)), name);
  }

  Path found_under(std::optional<int> driver) const {
    return Toolkit(config).find_nvrtc([&] { return driver; }).path;
  }
};

TEST_CASE_METHOD(Installs, "of several NVRTCs, the first that the driver can load is taken, with its own headers") {
  const Path newer = install("new", 13);
  const Path older = install(GENERATE("old", "new"), 12);
  CHECK(found_under(12080) == older);
  CHECK(found_under(13000) == newer);
  CHECK(found_under(std::nullopt) == newer);
  CHECK(found_under(11080) == newer);
  for (const Path& nvrtc : {newer, older}) {
    CHECK(Toolkit(config).include_dirs(nvrtc).at(0) == nvrtc.parent_path().parent_path() / "include");
  }
}

TEST_CASE_METHOD(Installs, "the driver is not loaded where its version could change nothing") {
  const Path oldest = install("old", 12);
  install("new", 13);
  CHECK(Toolkit(config).find_nvrtc([]() -> std::optional<int> { throw std::logic_error("asked"); }).path == oldest);
}

TEST_CASE_METHOD(Installs, "in a conda prefix the headers come from under targets, wherever NVRTC is named") {
#ifdef __aarch64__
  const Path target = dir / "env/targets/sbsa-linux";
#else
  const Path target = dir / "env/targets/x86_64-linux";
#endif
  const Path real = write_file(target / "lib/libnvrtc.so.13", "13");
  for (const char* folder : {"env/include", "env/lib", "links"}) fs::create_directories(dir / folder);
  fs::create_directories(target / "include/cccl");
  fs::create_symlink(real, dir / "env/lib/libnvrtc.so.13");
  fs::create_symlink(real, dir / "links/libnvrtc.so.13");
  config.cuda_path.clear();
  for (const Path& nvrtc : {real, dir / "env/lib/libnvrtc.so.13", dir / "links/libnvrtc.so.13"}) {
    const std::vector<Path> dirs = Toolkit(config).include_dirs(nvrtc);
    CHECK(fs::equivalent(dirs.at(0), target / "include"));
    CHECK(fs::equivalent(dirs.at(1), target / "include/cccl"));
  }
}

TEST_CASE_METHOD(Installs, "a folder of headers is named with its release") {
  const Path nvrtc = install("old", 12);
  const HeaderFolder headers(dir / "old/include");
  CHECK(headers.text() == (dir / "old/include").string() + " (CUDA 12.2)");
  CHECK_FALSE(headers.is_foreign_to(nvrtc));
  CHECK(headers.is_foreign_to(install("new", 13)));
  CHECK_FALSE(HeaderFolder(dir / "absent").is_foreign_to(nvrtc));
}

}  // namespace
}  // namespace kjit::testing
