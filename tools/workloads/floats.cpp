#include "workloads/floats.hpp"

#include <bit>
#include <cstring>
#include <random>

#include "base/format.hpp"
#include "workloads/parallel.hpp"

namespace kjit::workloads {
namespace {

std::int64_t width_of(const Tensor& view) { return view.shape.at(view.rank - 1); }

/// For a view of rank 1 to 3. Rows are numbered flat, and `offset` counts elements.
void for_each_row(const Tensor& view,
                  const std::function<void(std::int64_t number, Arena::Sizes row, std::int64_t offset)>& visit) {
  if (view.empty()) return;
  const std::int64_t inner = view.rank == 3 ? view.shape[1] : 1;
  const std::int64_t rows = view.rank == 1 ? 1 : view.shape[0] * inner;
  in_parallel(rows, rows * width_of(view), [&](std::int64_t number) {
    const std::int64_t outer = number / inner;
    if (view.rank < 3) return visit(number, {outer}, outer * view.strides[0]);
    visit(number, {outer, number % inner}, outer * view.strides[0] + number % inner * view.strides[1]);
  });
}

}  // namespace

Interval rounded(const FloatFormat& format, Interval value) {
  const auto round = [&](double end) { return format.decode(format.nearest(static_cast<float>(end))); };
  return {round(value.least), round(value.most)};
}

void fill_normal(Arena& arena, const Tensor& view, double deviation, std::uint64_t seed) {
  // Drawing from a pool is much faster than making and rounding each element.
  constexpr std::size_t kPoolSize = 4096;
  std::mt19937_64 engine(Random(seed).bits());
  std::normal_distribution normal(0.0, deviation);
  std::vector<std::uint32_t> pool(kPoolSize);
  for (std::uint32_t& code : pool) {
    const auto value = static_cast<float>(normal(engine));
    code = view.dtype == fp32 ? std::bit_cast<std::uint32_t>(value) : FloatFormat::of(view.dtype).nearest(value);
  }
  const auto size = static_cast<std::size_t>(size_of(view.dtype));
  for_each_row(view, [&, first = engine()](std::int64_t number, Arena::Sizes row, std::int64_t /*offset*/) {
    std::minstd_rand draw(
        static_cast<std::uint32_t>((first + static_cast<std::uint64_t>(number)) * 0x9E3779B97F4A7C15 >> 32U));
    char* element = arena.host(view, row);
    for (std::int64_t column = 0; column < width_of(view); ++column, element += size) {
      std::memcpy(element, &pool[draw() % kPoolSize], size);
    }
  });
}

void set_float(Arena& arena, const Tensor& view, Arena::Sizes index, float value) {
  if (view.dtype == fp32) {
    *arena.host<float>(view, index) = value;
  } else {
    *arena.host<std::uint16_t>(view, index) = static_cast<std::uint16_t>(FloatFormat::of(view.dtype).nearest(value));
  }
}

std::vector<double> decoded(Arena& arena, const Tensor& view, Arena::Sizes row) {
  std::vector<double> values(static_cast<std::size_t>(width_of(view)));
  if (view.dtype == fp32) {
    std::copy_n(arena.host<float>(view, row), values.size(), values.begin());
  } else {
    const FloatFormat& format = FloatFormat::of(view.dtype);
    const auto* codes = arena.host<std::uint16_t>(view, row);
    std::transform(codes, codes + values.size(), values.begin(),
                   [&](std::uint16_t code) { return format.decode(code); });
  }
  return values;
}

std::string accept_rows(Arena& arena, const std::string& name, const Tensor& output,
                        const std::function<std::vector<Interval>(Arena::Sizes row)>& expected) {
  const FloatFormat& format = FloatFormat::of(output.dtype);
  const std::vector<std::uint16_t> found = download<std::uint16_t>(output);
  std::vector<std::string> problems(
      static_cast<std::size_t>(output.shape[0] * (output.rank == 3 ? output.shape[1] : 1)));
  for_each_row(output, [&](std::int64_t number, Arena::Sizes row, std::int64_t offset) {
    const std::vector<Interval> intervals = expected(row);
    const std::uint16_t* codes = found.data() + offset;
    for (std::size_t column = 0; column < intervals.size(); ++column) {
      const double value = format.decode(codes[column]);
      const auto [least, most] = rounded(format, intervals[column]);
      if (value >= least && value <= most) continue;
      problems[static_cast<std::size_t>(number)] =
          text("{}[{}, {}] is {}, expected {} to {}. ", name, fmt::to_string(fmt::join(row, ", ")), column, value,
               least, most);
      break;
    }
    std::copy_n(codes, width_of(output), arena.host<std::uint16_t>(output, row));
  });
  std::erase(problems, "");
  return problems.empty() ? "" : text("{} wrong rows; {}", problems.size(), problems.front());
}

}  // namespace kjit::workloads
