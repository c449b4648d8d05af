// Each built-in's arguments, in the order in which kjit/_ops.py passes them.

#include "kjit/kjit.hpp"
#include "python/call.hpp"
#include "python/methods.hpp"

namespace kjit::python {
namespace {

struct StoreCache {
  static constexpr const char* kSchema =
      "store_cache(Tensor k, Tensor v, Tensor(a!) k_cache, Tensor(b!) v_cache, Tensor indices, SymInt size_limit, "
      "SymInt reserved_skip_index, bool skip_negative, SymInt row_bytes, SymInt v_row_bytes, SymInt num_split) -> ()";

  static Ref call(Call& in) {
    return in.run(ops::store_cache, {.k = in.tensor(),
                                     .v = in.tensor(),
                                     .k_cache = in.output(),
                                     .v_cache = in.output(),
                                     .indices = in.tensor(),
                                     .slots = in.slots(),
                                     .row_bytes = in.integer(),
                                     .v_row_bytes = in.integer(),
                                     .num_split = in.integer()});
  }
};

struct CanUseStoreCache {
  static constexpr const char* kSchema = "can_use_store_cache(int size, int v_row_bytes, str? arch) -> bool";

  static Ref call(Call& in) {
    const auto row_bytes = in.integer();
    const auto v_row_bytes = in.integer();
    return in.ask(ops::can_use_store_cache, row_bytes, v_row_bytes, in.target());
  }
};

template <class... Ops>
std::vector<PyMethodDef> definitions() {
  return {Binding<Ops>::definition()...};
}

}  // namespace

std::vector<PyMethodDef> op_methods() { return definitions<StoreCache, CanUseStoreCache>(); }

}  // namespace kjit::python
