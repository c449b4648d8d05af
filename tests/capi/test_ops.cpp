#include <deque>
#include <functional>
#include <map>

#include "capi/host.hpp"

namespace kjit::testing {
namespace {

constexpr kjit_dtype kInt32{KJIT_INT, 32, 1};

/// The tensors of one call, each at an address of its own.
class Tensors {
 public:
  const kjit_tensor* operator()(const std::string& name, kjit_dtype dtype, std::vector<std::int64_t> shape) {
    const std::vector<std::int64_t>& kept = shapes_.emplace_back(std::move(shape));
    return &(named_[name] = tensor(shapes_.size() << 32U, dtype, static_cast<std::int32_t>(kept.size()), kept.data()));
  }

  /// Each is refused by its name while it is on the host. Then the call must pass them all to the kernel.
  void check(const std::function<kjit_status()>& call) {
    for (auto& [name, view] : named_) {
      view.device.device_type = KJIT_DEVICE_CPU;
      check_failure(call(), KJIT_ERROR_INVALID_ARGUMENT, ": " + name + " is on the host");
      view.device.device_type = KJIT_DEVICE_CUDA;
    }
    REQUIRE(call() == KJIT_OK);
    for (const auto& [name, view] : named_) CHECK(was_passed(view.data));
  }

  template <class T>
  static bool was_passed(T value) {
    return memmem(fake_cuda_launch(0)->arguments, fake_cuda_launch(0)->argument_bytes, static_cast<const void*>(&value),
                  sizeof(T)) != nullptr;
  }

 private:
  std::deque<std::vector<std::int64_t>> shapes_;
  std::map<std::string, kjit_tensor> named_;
};

template <class Args>
Args rope_args(Tensors& make) {
  auto args = sized<Args>();
  args.q = make("q", kBf16, {3, 4, 64});
  args.k = make("k", kBf16, {3, 2, 64});
  args.q_weight = make("q_weight", kBf16, {64});
  args.k_weight = make("k_weight", kBf16, {64});
  args.cos_sin_cache = make("cos_sin_cache", kFp32, {16, 32});
  args.positions = make("positions", kInt32, {3});
  args.head_dim = 64;
  args.rope_dim = 32;
  args.eps = 0.0123F;
  return args;
}

TEST_CASE("store_kv_index takes each argument under its name") {
  const Host host;
  Tensors make;
  const kjit_store_kv_index_args args{.struct_size = sizeof(args),
                                      .k = make("k", kBf16, {3, 128}),
                                      .v = make("v", kBf16, {3, 128}),
                                      .k_cache = make("k_cache", kBf16, {9, 128}),
                                      .v_cache = make("v_cache", kBf16, {9, 128}),
                                      .idx_k = make("idx_k", kBf16, {3, 64}),
                                      .idx_k_cache = make("idx_k_cache", kBf16, {9, 64}),
                                      .idx_v = make("idx_v", kBf16, {3, 64}),
                                      .idx_v_cache = make("idx_v_cache", kBf16, {9, 64}),
                                      .indices = make("indices", kInt32, {3}),
                                      .slots = nullptr,
                                      .num_kv_heads = 2,
                                      .head_bytes = 128};
  make.check([&] { return kjit_store_kv_index(host.runtime, &args, nullptr); });
}

TEST_CASE("qknorm_rope takes each argument under its name") {
  const Host host;
  Tensors make;
  const auto args = rope_args<kjit_qknorm_rope_args>(make);
  make.check([&] { return kjit_qknorm_rope(host.runtime, &args, nullptr); });
  CHECK(Tensors::was_passed(0.0123F));
}

TEST_CASE("an eps that is left at 0 takes its default") {
  const Host host;
  Tensors make;
  auto args = rope_args<kjit_qknorm_rope_args>(make);
  args.eps = 0;
  REQUIRE(kjit_qknorm_rope(host.runtime, &args, nullptr) == KJIT_OK);
  CHECK(Tensors::was_passed(1e-6F));
}

TEST_CASE("qknorm_rope_store takes each argument under its name") {
  const Host host;
  Tensors make;
  auto args = rope_args<kjit_qknorm_rope_store_args>(make);
  args.v = make("v", kBf16, {3, 2, 64});
  args.k_cache = make("k_cache", {KJIT_UINT, 8, 1}, {9, 128});
  args.v_cache = make("v_cache", {KJIT_UINT, 8, 1}, {9, 128});
  args.indices = make("indices", kInt32, {3});
  args.k_scale_tensor = make("k_scale", kFp32, {});
  args.v_scale = 0.375F;
  args.kv_dtype = "fp8_e5m2";
  args.norm = "gemma";
  make.check([&] { return kjit_qknorm_rope_store(host.runtime, &args, nullptr); });
  CHECK((Tensors::was_passed(0.0123F) && Tensors::was_passed(0.375F)));
  CHECK_THAT(fake_cuda_launch(0)->symbol, mentions("Fp8E5m2"));
}

TEST_CASE("top-k and its plan take each argument under its name") {
  const Host host;
  Tensors make;
  const kjit_tensor* lengths = make("seq_lens", kInt32, {3});
  const int version = GENERATE(0, 1, 2);
  const kjit_tensor* plan = version != 1 ? make("plan", kInt32, {4, 2}) : nullptr;
  if (version == 0) {
    make.check([&] { return kjit_plan_topk_v2(host.runtime, lengths, plan, 0, nullptr); });
    return;
  }

  const kjit_topk_args args{.struct_size = sizeof(args),
                            .scores = make("scores", kFp32, {3, 1024}),
                            .seq_lens = lengths,
                            .page_tables = make("page_tables", kInt32, {3, 16}),
                            .out_page_indices = make("out_page_indices", kInt32, {3, 512}),
                            .out_raw_indices = make("out_raw_indices", kInt32, {3, 512}),
                            .page_size = 64,
                            .sorted = 0,
                            .trigger_at_exit = 0};
  make.check([&] {
    return version == 1 ? kjit_topk_v1(host.runtime, &args, nullptr) : kjit_topk_v2(host.runtime, &args, plan, nullptr);
  });
  CHECK(kjit_can_use_topk(host.runtime, 100, version, 90) == (version == 1 ? KJIT_ERROR_UNSUPPORTED : KJIT_OK));
}

}  // namespace
}  // namespace kjit::testing
