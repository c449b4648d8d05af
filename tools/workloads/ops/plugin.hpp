#pragma once

// The two ops that only the SGLang plugin calls. They have no C++ name, so these go through their declarations.

#include <bit>
#include <cstring>

#include "kjit/ops/registry.hpp"
#include "ops/op.hpp"
#include "workloads/workload.hpp"

namespace kjit::workloads {

inline void call_declared(std::string_view name, Runtime& runtime, std::initializer_list<Tensor> tensors) {
  const ops::Function& function = ops::function_named(name);
  ops::Arguments arguments(function);
  for (std::size_t index = 0; const Tensor& tensor : tensors)
    *std::get<Tensor*>(arguments[function.fields.at(index++)]) = tensor;
  function.run(runtime, arguments.data(), rig().stream);
}

struct ClampCase {
  std::int64_t tokens = 7;
  DType dtype = int64;
  DType out_dtype = int64;

  static Spec spec() { return ops::builtin("clamp_position")(); }
};

class ClampCall : public Workload {
 public:
  explicit ClampCall(const ClampCase& about)
      : Workload(Arena::Memory::kDevice),
        lengths(arena.tensor("seq_lens", about.dtype, {about.tokens})),
        out(arena.tensor("out", about.out_dtype, {about.tokens})) {
    refill(0);
  }

  void refill(std::uint64_t seed) final {
    Random random(seed);
    std::vector<std::int64_t> values(static_cast<std::size_t>(lengths.shape[0]));
    for (std::int64_t& value : values) value = random.between(-2, random.pick({2, INT32_MAX}));
    arena.set_integers(lengths, values);
  }
  std::int64_t bytes() const override { return lengths.shape[0] * size_of(lengths.dtype); }

  Tensor lengths;
  Tensor out;

 private:
  void call(Runtime& runtime) const override { call_declared("clamp_position", runtime, {lengths, out}); }

  std::string expect() override {
    std::vector<std::int64_t> positions(static_cast<std::size_t>(lengths.shape[0]));
    for (std::int64_t index = 0; std::int64_t& position : positions)
      position = std::max<std::int64_t>(arena.integer(lengths, {index++}), 1) - 1;
    arena.set_integers(out, positions);
    return {};
  }
};

inline Suite clamp_position_suite() {
  Suite suite{{case_of<ClampCall>("int64", ClampCase{}), case_of<ClampCall>("int32 to int64", ClampCase{300, int32}),
               case_of<ClampCall>("int32", ClampCase{300, int32, int32})},
              Limit::kCopy};
  add_batches<ClampCall>(suite.timed, "int64", ClampCase{});
  return suite;
}

struct FieldsCase {
  std::int64_t tokens = 7;

  static Spec spec() { return ops::builtin("copy_fields")(); }
};

/// A field of each kind, dense or not.
class FieldsCall : public Workload {
 public:
  explicit FieldsCall(const FieldsCase& about) : Workload(Arena::Memory::kDevice) {
    const auto add = [&](std::int64_t kind, DType from, DType to, std::int64_t rows, std::int64_t columns,
                         std::int64_t gap) {
      const Tensor source = arena.tensor("source", from, {rows, columns}, {columns + gap, 1});
      const Tensor target = arena.tensor("target", to, {rows, columns}, {columns + 2 * gap, 1});
      fields_.emplace_back(source, target);
      descriptor.insert(descriptor.end(),
                        {std::bit_cast<std::int64_t>(source.data), std::bit_cast<std::int64_t>(target.data), rows,
                         columns, source.strides[0], target.strides[0], kind});
    };
    add(0, uint8, uint8, about.tokens, 3, 1);
    add(1, bf16, bf16, 3, about.tokens, 0);
    add(2, int32, int32, about.tokens, 8, 4);
    add(3, int64, int64, 1, about.tokens, 0);
    add(4, int32, int64, about.tokens, 1, 1);
    add(5, int64, int32, 2, about.tokens, 0);
  }

  void refill(std::uint64_t /*seed*/) override {
    for (const auto& [source, target] : fields_) arena.scramble(source);
  }

  std::int64_t bytes() const override {
    std::int64_t total = 0;
    for (const auto& [source, target] : fields_) total += source.shape[0] * source.shape[1] * size_of(source.dtype);
    return total;
  }

  std::vector<std::int64_t> descriptor;

 private:
  void call(Runtime& runtime) const override {
    call_declared(
        "copy_fields", runtime,
        {fields_.front().second, Tensor::dense(descriptor.data(), int64, {std::ssize(descriptor)}, kHostDevice)});
  }

  std::string expect() override {
    for (const auto& [source, target] : fields_) {
      for (std::int64_t row = 0; row < source.shape[0]; ++row) {
        for (std::int64_t column = 0; column < source.shape[1]; ++column) {
          // On a little-endian host, a narrower integer is the start of a wider one.
          const std::int64_t integer = source.dtype == target.dtype ? 0 : arena.integer(source, {row, column});
          const void* value = source.dtype == target.dtype ? arena.host<void>(source, {row, column}) : &integer;
          std::memcpy(arena.host(target, {row, column}), value, static_cast<std::size_t>(size_of(target.dtype)));
        }
      }
    }
    return {};
  }

  std::vector<std::pair<Tensor, Tensor>> fields_;
};

inline Suite copy_fields_suite() {
  Suite suite{{case_of<FieldsCall>("small fields", FieldsCase{}),
               case_of<FieldsCall>("fields of several blocks", FieldsCase{512})},
              Limit::kCopy};
  add_batches<FieldsCall>(suite.timed, "six fields", FieldsCase{});
  return suite;
}

}  // namespace kjit::workloads
