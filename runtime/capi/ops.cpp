#include "capi/boundary.hpp"
#include "capi/convert.hpp"
#include "kjit/kjit.hpp"

using namespace kjit;
using namespace kjit::capi;

namespace {

/// Converts one op's tensors, and names the one that can't be.
struct Tensors {
  const char* op;

  Tensor operator()(const char* name, const kjit_tensor* given) const {
    Tensor tensor;
    if (const char* problem = given != nullptr ? to_tensor(*given, tensor) : "is null") {
      reject(std::string(op) + ": " + name, problem);
    }
    return tensor;
  }
};

ops::SlotOptions to_slots(const kjit_slot_options* options) {
  if (options == nullptr) return {};
  const kjit_slot_options given = current_version(options, "slots");
  return {.size_limit = given.size_limit,
          .reserved_skip_index = given.skip_reserved != 0 ? given.reserved_skip_index : -1,
          .skip_negative = given.skip_negative != 0};
}

}  // namespace

kjit_status kjit_store_cache(kjit_runtime* runtime, const kjit_store_cache_args* args, kjit_stream stream) {
  return guarded([&] {
    const auto given = current_version(args, "args");
    const Tensors tensor{"store_cache"};
    ops::store_cache(unwrap(runtime),
                     {.k = tensor("k", given.k),
                      .v = tensor("v", given.v),
                      .k_cache = tensor("k_cache", given.k_cache),
                      .v_cache = tensor("v_cache", given.v_cache),
                      .indices = tensor("indices", given.indices),
                      .slots = to_slots(given.slots),
                      .row_bytes = given.row_bytes,
                      .v_row_bytes = given.v_row_bytes,
                      .num_split = given.num_split},
                     stream);
  });
}

kjit_status kjit_can_use_store_cache(kjit_runtime* runtime, int64_t row_bytes, int64_t v_row_bytes, int32_t arch) {
  return guarded([&] { require(ops::can_use_store_cache(unwrap(runtime), row_bytes, v_row_bytes, to_target(arch))); });
}
