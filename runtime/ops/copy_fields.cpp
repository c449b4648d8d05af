// For the SGLang plugin alone. The descriptor holds raw addresses, which SGLang takes from tensors that it has checked.

#include <bit>
#include <cstring>

#include "kernels/copy_fields_params.h"
#include "ops/plugin.hpp"

namespace kjit::ops {
namespace {

struct Args {
  Tensor anchor;
  Tensor descriptor;
};

/// One field of the descriptor. Its strides count elements.
struct Described {
  std::int64_t source;
  std::int64_t target;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t source_stride;
  std::int64_t target_stride;
  std::int64_t kind;
};

constexpr std::int64_t kNumbersPerField = sizeof(Described) / sizeof(std::int64_t);

/// By kind, the bytes of an element in the source and in the target.
constexpr std::array<std::pair<int, int>, 6> kElementBytes{{{1, 1}, {2, 2}, {4, 4}, {8, 8}, {4, 8}, {8, 4}}};

/// Keeps every product below in 64 bits, and a field's accesses in 32.
constexpr std::int64_t kMaxSize = INT32_MAX;

const Template& kernel() {
  static const Template* const kTemplate = immortal({
      .name = "copy_fields",
      .entries = {"kjit::kernels::copy_fields<kjit::kernels::kCopyFieldsBlock>"},
      .summary = "For SGLang: up to 16 small copies in one launch",
      .common = {""},
  });
  return *kTemplate;
}

bool is_valid(const Described& given) {
  const auto in_range = [](std::int64_t size) { return size >= 0 && size <= kMaxSize; };
  if (given.kind < 0 || given.kind >= std::ssize(kElementBytes) || !in_range(given.rows) || !in_range(given.columns))
    return false;
  if (given.rows == 0 || given.columns == 0) return true;
  const auto [source_bytes, target_bytes] = kElementBytes.at(static_cast<std::size_t>(given.kind));
  return in_range(given.rows * given.columns) && given.source > 0 && given.source % source_bytes == 0 &&
         given.target > 0 && given.target % target_bytes == 0 && in_range(given.source_stride) &&
         in_range(given.target_stride) &&
         in_range(given.rows * std::max(given.source_stride, given.target_stride) >> 16) &&
         (given.rows == 1 || given.target_stride >= given.columns);
}

/// A plain copy goes in the widest accesses that suit it.
kernels::CopiedField field_of(const Described& given) {
  auto [source_bytes, target_bytes] = kElementBytes.at(static_cast<std::size_t>(given.kind));
  const std::int64_t source_stride = given.rows > 1 ? given.source_stride * source_bytes : 0;
  const std::int64_t target_stride = given.rows > 1 ? given.target_stride * target_bytes : 0;
  const std::int64_t row_bytes = given.columns * source_bytes;
  if (source_bytes == target_bytes) {
    Alignment alignment;
    alignment.add(given.source | given.target | source_stride | target_stride | row_bytes);
    source_bytes = target_bytes = alignment.bytes();
  }
  const auto row_units = static_cast<u32>(row_bytes / source_bytes);
  return {std::bit_cast<const char*>(given.source),
          std::bit_cast<char*>(given.target),
          source_stride,
          target_stride,
          kernels::Divisor::of(row_units),
          row_units,
          static_cast<u32>(given.rows) * row_units,
          source_bytes,
          target_bytes};
}

/// From a field's first byte to past its last, gaps included.
struct Span {
  Span(const char* start, std::int64_t stride, int unit_bytes, const kernels::CopiedField& field)
      : first(std::bit_cast<std::int64_t>(start)),
        end(first + field.per_row.quotient(field.units - 1) * stride + std::int64_t{field.row_units} * unit_bytes) {}

  bool overlaps(const Span& other) const { return first < other.end && other.first < end; }

  std::int64_t first;
  std::int64_t end;
};

/// The fields are copied at once, so a write where another field reads or writes would race.
void check_apart(std::span<const kernels::CopiedField> fields) {
  for (const kernels::CopiedField& writer : fields) {
    const Span written(writer.target, writer.target_stride, writer.target_bytes, writer);
    for (const kernels::CopiedField& other : fields) {
      if (written.overlaps({other.source, other.source_stride, other.source_bytes, other}) ||
          (&other != &writer && written.overlaps({other.target, other.target_stride, other.target_bytes, other}))) {
        fail(ErrorKind::kUnsupported, "copy_fields: descriptor has fields that overlap");
      }
    }
  }
}

void run(Runtime& runtime, const Args& args, Stream stream) {
  Matcher match("copy_fields");
  match("anchor", args.anchor);
  const Tensor& descriptor = args.descriptor;
  const std::int64_t numbers = descriptor.shape[0];
  if (descriptor.device != kHostDevice || descriptor.dtype != int64 || descriptor.rank != 1 ||
      numbers % kNumbersPerField != 0 || numbers > kNumbersPerField * kernels::kMaxCopiedFields ||
      (numbers > 0 && descriptor.strides[0] != 1)) {
    match.fail("descriptor is not a dense int64 vector on the host, of 7 numbers for each of at most 16 fields");
  }

  kernels::CopyFieldsParams params{};
  std::size_t count = 0;
  u32 most_units = 0;
  for (std::int64_t index = 0; index < numbers / kNumbersPerField; ++index) {
    Described given{};
    std::memcpy(&given, static_cast<const std::int64_t*>(descriptor.data) + index * kNumbersPerField, sizeof(given));
    if (!is_valid(given)) match.fail(text("descriptor has a bad address, size, stride or kind in field {}", index));
    if (given.rows == 0 || given.columns == 0) continue;
    const kernels::CopiedField field = field_of(given);
    if (field.source == field.target && field.source_stride == field.target_stride &&
        field.source_bytes == field.target_bytes)
      continue;
    params.fields[count++] = field;
    most_units = std::max(most_units, field.units);
  }
  check_apart(std::span(params.fields).first(count));
  if (count == 0) return;
  runtime.kernel(kernel()(), match.device())
      .launch({.grid = {ceil_div(most_units, kernels::kCopyFieldsBlock), count},
               .block = kernels::kCopyFieldsBlock,
               .stream = stream},
              params);
}

}  // namespace

Op copy_fields_op() {
  const Function apply = call<Args, run>(
      "copy_fields", "Makes the copies that SGLang's small_field_copy describes. It refuses fields that overlap.",
      {in<&Args::anchor>("anchor", "Any tensor on the fields' device."),
       in<&Args::descriptor>(
           "descriptor",
           "int64 on the host. For each field: source, target, rows, columns, the two row strides, and kind.")});
  return plugin_op<kernel>(apply, "can_use_copy_fields");
}

}  // namespace kjit::ops
