#pragma once

#include <array>
#include <cstring>
#include <string>
#include <vector>

#include "kjit/kjit.h"
#include "support/catch.hpp"
#include "support/fake_cuda/fake_cuda.h"
#include "support/sandbox.hpp"

namespace kjit::testing {

inline constexpr kjit_dtype kBf16{KJIT_BFLOAT, 16, 1};
inline constexpr kjit_dtype kFp32{KJIT_FLOAT, 32, 1};
inline constexpr std::array<std::int64_t, 2> kBatch{3, 64};
inline constexpr std::array<std::int64_t, 2> kCache{100, 64};

template <class T>
T sized() {
  T value{};
  value.struct_size = sizeof(T);
  return value;
}

inline char* address(std::uintptr_t number) { return reinterpret_cast<char*>(number); }

inline kjit_tensor tensor(std::uintptr_t at, kjit_dtype dtype, std::int32_t rank, const std::int64_t* shape) {
  return {address(at), {KJIT_DEVICE_CUDA, 1}, rank, dtype, shape, nullptr, 0};
}

inline void check_failure(kjit_status status, kjit_status expected, const std::string& words) {
  CHECK(status == expected);
  CHECK_THAT(kjit_last_error(), mentions(words));
  CHECK(fake_cuda_launch_count() == 0);
}

template <class T>
T launched() {
  REQUIRE(fake_cuda_launch_count() == 1);
  REQUIRE(fake_cuda_launch(0)->argument_bytes == sizeof(T));
  T arguments{};
  std::memcpy(&arguments, fake_cuda_launch(0)->arguments, sizeof(T));
  return arguments;
}

/// A runtime with two GPUs and an empty cache, and a valid call of store_cache.
struct Host {
  explicit Host(const char* setting = nullptr) {
    fake_cuda_reset();
    const std::array<const char*, 2> settings{setting, nullptr};
    auto config = sized<kjit_config>();
    config.settings = settings.data();
    config.log = [](void* context, kjit_log_level level, const char* message) {
      static_cast<CapturedLog*>(context)->sink()(static_cast<LogLevel>(level), message);
    };
    config.log_context = &sandbox.log;
    status = kjit_runtime_create(&config, &runtime);
    args = {sizeof(args), &k, &v, &k_cache, &v_cache, &indices, nullptr, 0, 0, 0};
  }
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;
  ~Host() {
    for (kjit_spec* made : specs) kjit_spec_destroy(made);
    kjit_runtime_destroy(runtime);
  }

  kjit_spec* spec(const kjit_template* of, const char* values) {
    REQUIRE(kjit_spec_create(of, values, &specs.emplace_back()) == KJIT_OK);
    return specs.back();
  }

  kjit_stats stats() const {
    auto now = sized<kjit_stats>();
    REQUIRE(kjit_get_stats(runtime, &now) == KJIT_OK);
    return now;
  }

  const kjit_template* add_scale() const {
    const std::array<const char*, 2> entries{"scale<{width}>", nullptr};
    auto width = sized<kjit_param>();
    width.name = "width";
    width.multiple_of = 8;
    width.default_value = "16";
    const std::array<const kjit_param*, 2> params{&width, nullptr};
    auto declaration = sized<kjit_declaration>();
    declaration.name = "scale";
    declaration.source = "template <int W> __global__ void scale(float*, float, int) { static_assert(W != 24); }";
    declaration.entries = entries.data();
    declaration.params = params.data();
    const kjit_template* added = nullptr;
    REQUIRE(kjit_add_template(runtime, &declaration, &added) == KJIT_OK);
    return added;
  }

  Sandbox sandbox;
  ScopedEnvironment environment{sandbox.environment({{"KJIT_FAKE_CUDA_GPUS", "90,90"}})};
  kjit_status status;
  kjit_runtime* runtime = nullptr;
  std::vector<kjit_spec*> specs;
  kjit_tensor k = tensor(0x10000, kBf16, 2, kBatch.data());
  kjit_tensor v = tensor(0x20000, kBf16, 2, kBatch.data());
  kjit_tensor k_cache = tensor(0x30000, kBf16, 2, kCache.data());
  kjit_tensor v_cache = tensor(0x40000, kBf16, 2, kCache.data());
  kjit_tensor indices = tensor(0x50000, {KJIT_INT, 32, 1}, 1, kBatch.data());
  kjit_store_cache_args args{};
};

}  // namespace kjit::testing
