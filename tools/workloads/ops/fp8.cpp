#include "workloads/ops/fp8.hpp"

#include <bit>
#include <span>

#include "base/format.hpp"
#include "workloads/ops/act_and_mul.hpp"
#include "workloads/parallel.hpp"

namespace kjit::workloads {
namespace {

using Source = QuantizeCase::Source;

/// `[experts, rows, width]`, or with no experts a matrix.
Tensor stack(Arena& arena, const char* name, DType dtype, std::array<std::int64_t, 3> shape,
             std::array<std::int64_t, 3> strides, std::int64_t offset = 0) {
  if (shape[0] == 0) return arena.tensor(name, dtype, {shape[1], shape[2]}, {strides[1], strides[2]}, offset);
  return arena.tensor(name, dtype, {shape[0], shape[1], shape[2]}, {strides[0], strides[1], strides[2]}, offset);
}

Tensor matrix_of(const Tensor& view, std::int64_t expert) {
  if (view.rank == 2) return view;
  return Tensor::strided(static_cast<char*>(view.data) + expert * view.stride_bytes(0), view.dtype,
                         {view.shape[1], view.shape[2]}, {view.strides[1], view.strides[2]}, view.device);
}

Tensor make_scales(Arena& arena, const Fp8Format& format, std::int64_t experts, std::int64_t rows, std::int64_t width) {
  const std::int64_t groups = width / format.group_size;
  const std::int64_t column = format.layout == ScaleLayout::kPaddedColumns ? (rows + 3) / 4 * 4 : rows;
  const bool by_rows = format.layout == ScaleLayout::kRows;
  return stack(arena, "scales", fp32, {experts, rows, groups},
               {groups * column, by_rows ? groups : 1, by_rows ? 1 : column});
}

/// The scale is exact once the group's 16-bit values are.
Interval scale_of(std::span<const Interval> group, bool power_of_two) {
  Interval magnitude{1e-10F, 1e-10F};
  for (const auto& [least, most] : group)
    magnitude = {std::max({magnitude.least, least, -most}), std::max({magnitude.most, most, -least})};
  const auto scale = [&](double largest) -> double {
    const float ratio = static_cast<float>(largest) * (1.0F / 448);
    return power_of_two ? std::exp2(std::ceil(std::log2(double{ratio}))) : ratio;
  };
  return {scale(magnitude.least), scale(magnitude.most)};
}

/// Judges the device's matrix of codes and scales, and takes them into the host copy. `values` gives a row before it
/// is rounded to `dtype`, on any thread, or nothing for a row that is not written.
std::string accept_groups(Arena& arena, const Tensor& q, const Tensor& scales, DType dtype, bool power_of_two,
                          const std::function<std::vector<Interval>(std::int64_t row)>& values) {
  const FloatFormat& fp8 = FloatFormat::of(fp8_e4m3);
  const std::vector<std::uint8_t> found_codes = download<std::uint8_t>(q);
  const std::vector<std::int32_t> found_scales = download<std::int32_t>(scales);
  // Against x / scale: the scale has two roundings, the reciprocal errs by two units, and two products follow.
  const double error = power_of_two ? 0 : 6 * kUnit;
  const auto judge = [&](std::int64_t row) -> std::string {
    std::vector<Interval> inputs = values(row);
    if (inputs.empty()) return {};
    for (Interval& input : inputs) input = rounded(FloatFormat::of(dtype), input);
    const std::uint8_t* codes = found_codes.data() + row * q.strides[0];
    std::ranges::copy_n(codes, q.shape[1], arena.host<std::uint8_t>(q, {row}));
    const auto group_size = static_cast<std::size_t>(q.shape[1] / scales.shape[1]);
    for (std::int64_t group = 0; group < scales.shape[1]; ++group) {
      const std::size_t first = static_cast<std::size_t>(group) * group_size;
      const auto scale = std::bit_cast<float>(
          found_scales.at(static_cast<std::size_t>(row * scales.strides[0] + group * scales.strides[1])));
      *arena.host<float>(scales, {row, group}) = scale;
      const Interval due = scale_of(std::span(inputs).subspan(first, group_size), power_of_two);
      if (!(scale >= due.least && scale <= due.most))
        return text("scales[{}, {}] is {}, expected {} to {}. ", row, group, scale, due.least, due.most);
      for (std::size_t column = first; column < first + group_size; ++column) {
        const double value = fp8.decode(codes[column]);
        const auto [least, most] = rounded(fp8, widened(inputs[column] * (1.0 / scale), error));
        if (!(value >= least && value <= most))
          return text("q[{}, {}] is {}, expected {} to {}. ", row, column, value, least, most);
      }
    }
    return {};
  };
  std::vector<std::string> problems(static_cast<std::size_t>(q.shape[0]));
  in_parallel(q.shape[0], q.shape[0] * q.shape[1],
              [&](std::int64_t row) { problems[static_cast<std::size_t>(row)] = judge(row); });
  std::erase(problems, "");
  return problems.empty() ? "" : text("{} wrong rows; {}", problems.size(), problems.front());
}

Suite suite_for(Source source, std::int64_t timed_width) {
  Suite suite{{}, Limit::kCopy};
  const auto check = [&](const char* name, QuantizeCase about) {
    about.source = about.experts > 0 && source == Source::kSilu ? Source::kRoundedSilu : source;
    suite.checks.push_back(case_of<QuantizeCall>(name, about));
  };
  check("a few rows", {});
  check("a large batch", {.tokens = 301, .width = 2304, .format = {.layout = ScaleLayout::kRows}});
  check("scales that are powers of two", {.format = {.power_of_two = true}});
  check("experts with counts", {.tokens = 21, .width = 384, .experts = 6, .has_counts = true});
  check("sorted rows", {.tokens = 70, .width = 384, .has_counts = true, .has_ids = true});
  check("views that are only 2-byte aligned", {.gap = 1, .offset = 1});
  add_batches<QuantizeCall>(suite.timed, text("width={}", timed_width),
                            QuantizeCase{.width = timed_width, .source = source});
  return suite;
}

}  // namespace

Spec QuantizeCase::spec() const {
  const Template& op = source == Source::kPlain ? ops::quantize_fp8_template() : ops::silu_and_mul_fp8_template();
  return op(format.group_size, dtype);
}

QuantizeCall::QuantizeCall(const QuantizeCase& about) : Workload(Arena::Memory::kDevice), case_(about) {
  const auto rows = [&](const char* name, DType dtype, std::int64_t width) {
    const std::int64_t stride = width + about.gap;
    return stack(arena, name, dtype, {about.experts, about.tokens, width}, {(about.tokens + 1) * stride, stride, 1},
                 about.offset * size_of(dtype));
  };
  args = {.x = rows("x", about.dtype, about.width * (about.source == Source::kPlain ? 1 : 2)),
          .q = rows("q", fp8_e4m3, about.width),
          .scales = make_scales(arena, about.format, about.experts, about.tokens, about.width),
          .power_of_two = about.format.power_of_two,
          .round_activation = about.source == Source::kRoundedSilu};
  if (about.has_counts)
    args.row_counts = arena.tensor("row_counts", about.count_dtype, {std::max<std::int64_t>(about.experts, 1)}, {2});
  if (about.has_ids) args.sorted = arena.tensor("sorted", int32, {about.tokens + 2});
  args.assignments = about.tokens;
  refill(0);
}

void QuantizeCall::refill(std::uint64_t seed) {
  fill_normal(arena, args.x, case_.deviation, seed);
  Random random(seed);
  const std::int64_t rows = case_.tokens;
  for (const std::optional<Tensor>& list : {args.row_counts, args.sorted}) {
    if (!list) continue;
    std::vector<std::int64_t> numbers(static_cast<std::size_t>(list->shape[0]));
    for (std::int64_t& number : numbers)
      number = random.one_in(2) ? random.between(0, rows) : random.pick<std::int64_t>({-1, rows, INT32_MAX});
    numbers.front() = rows / 2;  // So that something is written.
    arena.set_integers(*list, numbers);
  }
}

std::int64_t QuantizeCall::bytes() const {
  return std::max<std::int64_t>(case_.experts, 1) * case_.tokens * (2 * args.x.shape[args.x.rank - 1] + case_.width) /
         2;
}

void QuantizeCall::call(Runtime& runtime) const {
  if (case_.source != Source::kPlain) return ops::silu_and_mul_fp8(runtime, args, rig().stream);
  ops::quantize_fp8(
      runtime,
      {args.x, args.q, args.scales, args.row_counts, args.sorted, args.assignments, args.power_of_two, args.nan_as},
      rig().stream);
}

std::vector<Interval> QuantizeCall::values(std::int64_t expert, std::int64_t row) {
  if (args.row_counts && row >= arena.integer(*args.row_counts, {expert})) return {};
  if (args.sorted) {
    const std::int64_t id = arena.integer(*args.sorted, {row});
    if (id < 0 || id >= args.assignments) return {};
  }
  const std::vector<double> x = decoded(arena, matrix_of(args.x, expert), {row});
  std::vector<Interval> out(static_cast<std::size_t>(case_.width));
  for (std::size_t index = 0; index < out.size(); ++index) {
    out[index] = around(x[index], 0);
    if (case_.source == Source::kPlain) continue;
    const Interval silu = activated(ops::Activation::kSilu, ops::Arithmetic::kKjit, x[index]);
    out[index] = (args.round_activation ? rounded(FloatFormat::of(case_.dtype), silu) : silu) * x[out.size() + index];
  }
  return out;
}

std::string QuantizeCall::expect() {
  std::string problems;
  for (std::int64_t expert = 0; expert < std::max<std::int64_t>(case_.experts, 1) && !args.q.empty(); ++expert) {
    problems += accept_groups(arena, matrix_of(args.q, expert), matrix_of(args.scales, expert), case_.dtype,
                              args.power_of_two, [&](std::int64_t row) { return values(expert, row); });
  }
  return problems;
}

Spec NormFp8Case::spec() const { return ops::rmsnorm_fp8_template()(format.group_size, dtype); }

NormFp8Call::NormFp8Call(const NormFp8Case& about)
    : NormCall(about),
      fused{.x = args.x,
            .weight = args.weight,
            .q = arena.tensor("q", fp8_e4m3, {about.tokens, about.width}, {about.width + about.gap, 1}, about.offset),
            .scales = make_scales(arena, about.format, 0, about.tokens, about.width),
            .residual = args.residual,
            .out = about.has_out ? std::optional(args.out) : std::nullopt,
            .norm = args.norm,
            .eps = args.eps,
            .power_of_two = about.format.power_of_two} {}

std::int64_t NormFp8Call::bytes() const {
  return fused.q.shape[0] * fused.q.shape[1] * (3 + (fused.residual ? 4 : 0) + (fused.out ? 2 : 0)) / 2;
}

void NormFp8Call::call(Runtime& runtime) const { ops::rmsnorm_fp8(runtime, fused, rig().stream); }

std::string NormFp8Call::expect() {
  const std::vector<double> weight = decoded(arena, args.weight, {});
  const std::string problems = accept_groups(arena, fused.q, fused.scales, args.x.dtype, fused.power_of_two,
                                             [&](std::int64_t row) { return normalized(sums({row}), weight); });
  return problems + accept_outputs(fused.out.has_value());
}

Suite quantize_fp8_suite() { return suite_for(Source::kPlain, 4096); }
Suite silu_and_mul_fp8_suite() { return suite_for(Source::kSilu, 12288); }

Suite rmsnorm_fp8_suite() {
  Suite suite{{}, Limit::kInPlace};
  const auto check = [&](const char* name, const NormFp8Case& about) {
    suite.checks.push_back(case_of<NormFp8Call>(name, about));
  };
  check("a few rows", {{.adds = true}});
  check("with the 16-bit result, in place", {{.width = 384, .in_place = true}, {.power_of_two = true}, true});
  check("a large batch", {{.tokens = 1001, .width = 1152, .adds = true}, {.layout = ScaleLayout::kRows}});
  check("wide rows", {{.width = 12288, .adds = true}});
  check("views that are only 2-byte aligned", {{.adds = true, .gap = 1, .offset = 1}});
  add_batches<NormFp8Call>(suite.timed, "add width=4096", NormFp8Case{{.width = 4096, .adds = true}});
  return suite;
}

}  // namespace kjit::workloads
