#include <thread>

#include "capi/host.hpp"
#include "kernels/store_cache_params.h"
#include "support/process.hpp"

namespace kjit::testing {
namespace {

TEST_CASE("store_cache launches on the tensors' device and the given stream") {
  Host host;
  const std::array<std::int64_t, 2> strides{192, 1};
  host.v.strides = strides.data();
  host.v.byte_offset = 0x100;
  const kjit_slot_options slots{sizeof(slots), 90, 0, 1, 1};
  host.args.slots = &slots;
  REQUIRE(kjit_store_cache(host.runtime, &host.args, reinterpret_cast<kjit_stream>(0x77)) == KJIT_OK);

  const auto params = launched<kernels::StoreCacheParams>();
  CHECK((params.k.source == address(0x10000) && params.k.cache.data == address(0x30000) &&
         params.k.source_stride == 128));
  CHECK((params.v.source == address(0x20100) && params.v.cache.data == address(0x40000) &&
         params.v.source_stride == 384));
  CHECK((params.slots.limit == 90 && params.slots.reserved == 0 && params.slots.skip_negative));
  CHECK((fake_cuda_launch(0)->device == 1 && fake_cuda_launch(0)->stream == address(0x77)));
}

TEST_CASE("zeroed slot options reserve no slot") {
  Host host;
  const auto slots = sized<kjit_slot_options>();
  host.args.slots = &slots;
  REQUIRE(kjit_store_cache(host.runtime, &host.args, nullptr) == KJIT_OK);
  CHECK(launched<kernels::StoreCacheParams>().slots.reserved < 0);
}

TEST_CASE("a bad tensor is named, and nothing is launched") {
  Host host;
  const auto refused = [&](const std::string& words) {
    check_failure(kjit_store_cache(host.runtime, &host.args, nullptr), KJIT_ERROR_INVALID_ARGUMENT, words);
  };
  host.v.device.device_type = KJIT_DEVICE_CPU;
  refused("store_cache: v is on the host");
  host.v.shape = nullptr;
  refused("store_cache: v has a negative rank or a null shape");
  host.args.v = nullptr;
  refused("store_cache: v is null");
  host.k.data = nullptr;
  refused("store_cache: k has a null data pointer");
  check_failure(kjit_store_cache(host.runtime, nullptr, nullptr), KJIT_ERROR_INVALID_ARGUMENT, "args is null");
  check_failure(kjit_can_use(nullptr, nullptr, 90), KJIT_ERROR_INVALID_ARGUMENT, "runtime is null");
}

TEST_CASE("programs built with an older or a newer header work") {
  Host host;
  struct {
    kjit_store_cache_args known;
    std::int64_t added;
  } newer{host.args, 1};
  newer.known.struct_size = sizeof(newer);
  check_failure(kjit_store_cache(host.runtime, &newer.known, nullptr), KJIT_ERROR_INVALID_ARGUMENT, "this version");
  host.args.struct_size = 0;
  check_failure(kjit_store_cache(host.runtime, &host.args, nullptr), KJIT_ERROR_INVALID_ARGUMENT, "struct_size");

  newer.added = 0;
  CHECK(kjit_store_cache(host.runtime, &newer.known, nullptr) == KJIT_OK);
  host.args.struct_size = offsetof(kjit_store_cache_args, num_split);
  host.args.num_split = 3;  // Invalid, were it read.
  CHECK(kjit_store_cache(host.runtime, &host.args, nullptr) == KJIT_OK);

  kjit_stats older{offsetof(kjit_stats, failures), 0, 0, 0, 777, 0, 0, 0, 0, 0, 0, 0};
  REQUIRE(kjit_get_stats(host.runtime, &older) == KJIT_OK);
  CHECK((older.compiles == 1 && older.failures == 777));
}

TEST_CASE("a no has a reason, which is logged and is the thread's own") {
  Host host;
  CHECK(kjit_can_use_store_cache(host.runtime, 6, 0, 90) == KJIT_ERROR_UNSUPPORTED);
  std::thread([&] { kjit_can_use_store_cache(host.runtime, 10, 0, 90); }).join();
  CHECK_THAT(kjit_last_error(), mentions("row_bytes=6"));
  CHECK(host.sandbox.log.count("row_bytes=10") == 1);
}

TEST_CASE("settings override the environment") {
  Host host("KJIT_NO_COMPILE=1");
  check_failure(kjit_store_cache(host.runtime, &host.args, nullptr), KJIT_ERROR_NOT_CACHED, "kjit prewarm");
}

TEST_CASE("a malformed or unknown setting gives no runtime") {
  const Host host(GENERATE("KJIT_PDL=maybe", "KJIT_PDL", "KJIT_PDL_=0"));
  check_failure(host.status, KJIT_ERROR_INVALID_ARGUMENT, "KJIT_PDL");
  CHECK(host.runtime == nullptr);
}

TEST_CASE("prewarm builds the rest when one fails, and preload loads") {
  Host host;
  const kjit_template* scale = host.add_scale();
  const std::array specs{host.spec(scale, "width=8"), host.spec(scale, "width=24")};
  const std::int32_t arch = 90;
  check_failure(kjit_prewarm(host.runtime, specs.data(), 2, &arch, 1, 1), KJIT_ERROR_COMPILE, "static assertion");
  CHECK(fake_cuda_calls("cuInit") == 0);
  const std::uint64_t compiles = host.stats().compiles;

  CHECK(kjit_can_use(host.runtime, specs[0], 90) == KJIT_OK);
  CHECK(kjit_preload(host.runtime, specs.data(), 1, 1) == KJIT_OK);
  CHECK((host.stats().memory_entries == 1 && host.stats().compiles == compiles));
  check_failure(kjit_can_use(host.runtime, host.spec(scale, "width=9"), 90), KJIT_ERROR_UNSUPPORTED, "multiple of 8");
}

TEST_CASE("kjit_ready starts a build, and says when a launch would be a hit") {
  Host host;
  const kjit_spec* spec = host.spec(host.add_scale(), nullptr);
  std::int32_t ready = -1;
  CHECK(kjit_ready(host.runtime, spec, 1, &ready) == KJIT_OK);
  CHECK(ready == 0);
  CHECK(eventually([&] { return kjit_ready(host.runtime, spec, 1, &ready) == KJIT_OK && ready == 1; }));
  CHECK(host.stats().memory_entries == 1);
  check_failure(kjit_ready(host.runtime, spec, 1, nullptr), KJIT_ERROR_INVALID_ARGUMENT, "ready is null");
}

TEST_CASE("a build can be cancelled, and asked for again") {
  Host host;
  const kjit_spec* spec = host.spec(host.add_scale(), nullptr);
  std::int32_t stopping = 1;
  auto config = sized<kjit_config>();
  config.cancelled = [](void* context) { return *static_cast<std::int32_t*>(context); };
  config.cancelled_context = &stopping;
  kjit_runtime* runtime = nullptr;
  REQUIRE(kjit_runtime_create(&config, &runtime) == KJIT_OK);
  check_failure(kjit_can_use(runtime, spec, 90), KJIT_ERROR_CANCELLED, "cancelled");
  stopping = 0;
  CHECK(kjit_can_use(runtime, spec, 90) == KJIT_OK);
  kjit_runtime_destroy(runtime);
}

TEST_CASE("a user's launch is checked against the kernel's signature") {
  Host host;
  const kjit_spec* spec = host.spec(host.add_scale(), nullptr);
  const kjit_launch_config config{sizeof(config), {4, 2, 0}, {32, 0, 0}, {}, 512, 0, 0};
  kjit_tensor data = host.k;
  const float factor = 1.5F;
  const int count = 7;
  std::array<kjit_arg, 3> args{
      {{KJIT_ARG_TENSOR, 0, &data}, {KJIT_ARG_SIGNED, 4, &count}, {KJIT_ARG_SIGNED, 4, nullptr}}};
  const auto launch = [&] { return kjit_launch(host.runtime, spec, &config, args.data(), args.size(), nullptr); };

  check_failure(launch(), KJIT_ERROR_INVALID_ARGUMENT, "argument 3 has a null value");
  args[2].value = &count;
  check_failure(launch(), KJIT_ERROR_INVALID_ARGUMENT, "argument 1 is a pointer to bf16");
  data.dtype = kFp32;
  check_failure(launch(), KJIT_ERROR_INVALID_ARGUMENT, "argument 2 is an int32");
  args[1] = {KJIT_ARG_FLOAT, sizeof(factor), &factor};
  REQUIRE(launch() == KJIT_OK);

  struct Passed {
    char* data;
    float factor;
    int count;
  };
  const auto passed = launched<Passed>();
  CHECK((passed.data == address(0x10000) && passed.factor == factor && passed.count == count));
  const FakeCudaLaunch& made = *fake_cuda_launch(0);
  CHECK(std::string(made.symbol) == "_Z5scaleILi16EEvPffi");
  CHECK((made.grid[1] == 2 && made.block[1] == 1 && made.shared_bytes == 512 && made.device == 1));
}

TEST_CASE("a typed op checks its tensors, converts its scalars and describes its outputs") {
  Host host;
  auto declaration = sized<kjit_op_declaration>();
  declaration.signature = "x: fp32[rows, {width}], count: int, factor: float = 1.5 -> y: fp32[rows + 1]";
  declaration.args = "y, factor, count";
  declaration.grid = "row";
  declaration.block = "32";
  kjit_op* op = nullptr;
  const kjit_template* scale = host.add_scale();
  check_failure(kjit_op_create(host.runtime, scale, &declaration, &op), KJIT_ERROR_INVALID_ARGUMENT, "name 'row'");
  declaration.grid = "rows";
  REQUIRE(kjit_op_create(host.runtime, scale, &declaration, &op) == KJIT_OK);

  kjit_tensor x = host.k;
  std::array<std::int64_t, 4> shape{};
  kjit_tensor y = tensor(0x20000, {}, 0, shape.data());
  const std::int8_t count = -7;
  const std::array<kjit_arg, 4> args{
      {{KJIT_ARG_TENSOR, 0, &x}, {KJIT_ARG_SIGNED, sizeof(count), &count}, {}, {KJIT_ARG_TENSOR, 0, &y}}};
  check_failure(kjit_op_call(op, args.data(), 2, nullptr), KJIT_ERROR_INVALID_ARGUMENT, "x has dtype bf16");
  x.dtype = kFp32;
  check_failure(kjit_op_call(op, args.data(), 2, nullptr), KJIT_ERROR_INVALID_ARGUMENT, "y is missing");
  REQUIRE(kjit_op_output(op, args.data(), 2, 0, &y.dtype, &y.ndim, shape.data()) == KJIT_OK);
  CHECK((y.dtype.code == KJIT_FLOAT && y.dtype.bits == 32 && y.ndim == 1 && shape[0] == 4));

  REQUIRE(kjit_op_spec(op, args.data(), 2, &host.specs.emplace_back()) == KJIT_OK);
  REQUIRE(kjit_can_use(host.runtime, host.specs.back(), 90) == KJIT_OK);
  REQUIRE(kjit_op_call(op, args.data(), args.size(), nullptr) == KJIT_OK);
  CHECK(host.stats().compiles == 1);
  struct Passed {
    char* data;
    float factor;
    int count;
  };
  const auto passed = launched<Passed>();
  CHECK((passed.data == address(0x20000) && passed.factor == 1.5F && passed.count == count));
  CHECK(std::string(fake_cuda_launch(0)->symbol) == "_Z5scaleILi64EEvPffi");
  kjit_op_destroy(op);

  declaration.signature = "x: fp32[rows, {width}], count: int, factor: float = 1.5 -> y: fp8_e8m0[]";
  REQUIRE(kjit_op_create(host.runtime, scale, &declaration, &op) == KJIT_OK);
  REQUIRE(kjit_op_output(op, args.data(), 2, 0, &y.dtype, &y.ndim, shape.data()) == KJIT_OK);
  CHECK((y.dtype.code == KJIT_FLOAT8_E8M0FNU && y.dtype.bits == 8 && y.ndim == 0));
  kjit_op_destroy(op);
}

}  // namespace
}  // namespace kjit::testing
