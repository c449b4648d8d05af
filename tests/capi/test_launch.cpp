#include "capi/host.hpp"

namespace kjit::testing {
namespace {

struct Launcher : Host {
  Launcher() {
    const std::array<const char*, 2> entries{"k", nullptr};
    auto declaration = sized<kjit_declaration>();
    declaration.name = "k";
    declaration.source =
        "struct Map { char bytes[128]; }; __constant__ int table[3];"
        "__global__ void k(Map, float* out) { *out = table[0]; }";
    declaration.entries = entries.data();
    REQUIRE(kjit_add_template(runtime, &declaration, &added) == KJIT_OK);
    kernel = spec(added, nullptr);
    config.grid[0] = 1;
    config.block[0] = 1024;
  }

  const kjit_template* added = nullptr;
  const kjit_spec* kernel = nullptr;
  kjit_launch_config config = sized<kjit_launch_config>();
};

TEST_CASE_METHOD(Launcher, "a cooperative launch takes a tensor map and a pinned tensor, up to the resident grid") {
  std::int32_t each = 0;
  std::int32_t resident = 0;
  REQUIRE(kjit_occupancy(runtime, kernel, &config, 0, nullptr, &each, &resident) == KJIT_OK);
  CHECK((each == 2 && resident == 2 * 132));

  std::array<std::uint32_t, KJIT_TENSOR_MAP_SIZE / 4> map{};
  auto options = sized<kjit_tensor_map_options>();
  check_failure(kjit_tensor_map(runtime, &k, &options, map.data()), KJIT_ERROR_INVALID_ARGUMENT, "box has size 0");
  options.box[0] = 2;
  options.box[1] = 32;
  options.swizzle = 64;
  REQUIRE(kjit_tensor_map(runtime, &k, &options, map.data()) == KJIT_OK);
  CHECK((map[0] == 0x10000 && map[4] == 2 && map[17] == 32 && map[18] == 2));  // Address, swizzle and box.

  kjit_tensor out = tensor(0x7000, kFp32, 1, kBatch.data());
  out.device = {KJIT_DEVICE_CUDA_HOST, 0};
  const std::array<kjit_arg, 2> given{{{KJIT_ARG_STRUCT, sizeof(map), map.data()}, {KJIT_ARG_TENSOR, 0, &out}}};
  const auto launch = [&] { return kjit_launch(runtime, kernel, &config, given.data(), given.size(), nullptr); };
  check_failure(launch(), KJIT_ERROR_INVALID_ARGUMENT, "not pinned");
  fake_cuda_set_memory_type(out.data, 1);
  config.cooperative = 1;
  config.grid[0] = resident + 1;
  check_failure(launch(), KJIT_ERROR_INVALID_ARGUMENT, "only 264 such blocks");
  config.grid[0] = resident;
  REQUIRE(launch() == KJIT_OK);
  CHECK(fake_cuda_launch(0)->cooperative == 1);
}

TEST_CASE_METHOD(Launcher, "a variable keeps what is written until a reload") {
  std::size_t size = 0;
  REQUIRE(kjit_variable(runtime, kernel, 1, "table", nullptr, &size) == KJIT_OK);
  CHECK(size == 12);
  check_failure(kjit_variable(runtime, kernel, 1, nullptr, nullptr, &size), KJIT_ERROR_INVALID_ARGUMENT,
                "name is null");

  const int value = 7;
  REQUIRE(kjit_write_variable(runtime, kernel, 1, "table", 4, &value, sizeof(value), nullptr) == KJIT_OK);
  const auto read = [&] {
    std::array table{-1, -1, -1};
    REQUIRE(kjit_read_variable(runtime, kernel, 1, "table", 0, table.data(), size, nullptr) == KJIT_OK);
    return table;
  };
  CHECK(read() == std::array{0, 7, 0});
  REQUIRE(kjit_reload(runtime, added) == KJIT_OK);
  CHECK(read() == std::array{0, 0, 0});
}

TEST_CASE_METHOD(Host, "a typed op is tuned, and then runs its winner") {
  const std::array<const char*, 2> entries{"k", nullptr};
  const std::array<const char*, 3> blocks{"32", "64", nullptr};
  auto block = sized<kjit_param>();
  block.name = "block";
  block.tunable = blocks.data();
  const std::array<const kjit_param*, 2> params{&block, nullptr};
  auto declaration = sized<kjit_declaration>();
  declaration.name = "k";
  declaration.source = "__global__ void k(int) {}";
  declaration.entries = entries.data();
  declaration.params = params.data();
  const kjit_template* added = nullptr;
  REQUIRE(kjit_add_template(runtime, &declaration, &added) == KJIT_OK);
  auto form = sized<kjit_op_declaration>();
  form.signature = "x: bf16[rows, n]";
  form.args = "n";
  form.grid = "rows";
  form.block = "{block}";
  kjit_op* op = nullptr;
  REQUIRE(kjit_op_create(runtime, added, &form, &op) == KJIT_OK);

  fake_cuda_on_launch([](const FakeCudaLaunch* launch) { return 12800.0 / launch->block[0]; });
  const kjit_arg given{KJIT_ARG_TENSOR, 0, &k};
  std::array<char, 17> table{};
  table.fill('?');
  CHECK(kjit_op_tune(op, &given, 1, nullptr, nullptr, table.data(), table.size()) == KJIT_OK);
  CHECK(std::string(table.data()) == "k: block=64 wins");
  CHECK(kjit_op_call(op, &given, 1, nullptr) == KJIT_OK);
  CHECK(fake_cuda_launch(-1)->block[0] == 64);
  kjit_op_destroy(op);
}

}  // namespace
}  // namespace kjit::testing
