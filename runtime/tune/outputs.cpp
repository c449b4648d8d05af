#include "tune/outputs.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>

#include "base/format.hpp"
#include "base/strings.hpp"

namespace kjit {
namespace {

template <class T>
T load(const char* bytes) {
  T value{};
  std::memcpy(&value, bytes, sizeof(value));
  return value;
}

/// A float narrower than fp32, whose bits are moved to where fp32 has them and then scaled to its own bias. That is
/// right for subnormals too.
template <unsigned kExponentBits, unsigned kMantissaBits, bool kHasInfinity = true>
double widen(std::uint32_t bits) {
  constexpr std::uint32_t kSign = 1U << (kExponentBits + kMantissaBits);
  constexpr std::uint32_t kInfinity = kSign - (1U << kMantissaBits);
  constexpr auto kRebias = std::bit_cast<float>((255 - (1U << (kExponentBits - 1))) << 23U);
  const std::uint32_t magnitude = bits & (kSign - 1);
  double value = std::bit_cast<float>(magnitude << (23 - kMantissaBits)) * kRebias;
  if (kHasInfinity && magnitude == kInfinity) value = std::numeric_limits<double>::infinity();
  if (kHasInfinity ? magnitude > kInfinity : magnitude == kSign - 1) value = std::numeric_limits<double>::quiet_NaN();
  return (bits & kSign) != 0 ? -value : value;
}

struct FloatFormat {
  DType dtype;
  double tolerance;  ///< About two units in the last place for the narrow types, and a long sum's error for the wide.
  double (*read)(const char* bytes);
};

constexpr std::array<FloatFormat, 6> kFloats{{
    {DType::kFp64, 1e-10, [](const char* at) { return load<double>(at); }},
    {DType::kFp32, 1e-4, [](const char* at) -> double { return load<float>(at); }},
    {DType::kFp16, 2e-3, [](const char* at) { return widen<5, 10>(load<std::uint16_t>(at)); }},
    {DType::kBf16, 1.6e-2, [](const char* at) { return widen<8, 7>(load<std::uint16_t>(at)); }},
    {DType::kFp8E4m3, 0.125, [](const char* at) { return widen<4, 3, false>(load<std::uint8_t>(at)); }},
    {DType::kFp8E5m2, 0.25, [](const char* at) { return widen<5, 2>(load<std::uint8_t>(at)); }},
}};

std::string integer_text(const char* at, DType dtype) {
  const unsigned unused = 64 - 8 * static_cast<unsigned>(size_of(dtype));
  std::uint64_t bits = 0;
  std::memcpy(&bits, at, static_cast<std::size_t>(size_of(dtype)));
  if (!name_of(dtype).starts_with("int")) return std::to_string(bits);
  return std::to_string(static_cast<std::int64_t>(bits << unused) >> unused);  // NOLINT(*-signed-bitwise)
}

Outputs::Region region_of(const Example::Output& output) {
  const Tensor& tensor = output.tensor;
  if (tensor.rank > Tensor::kMaxRank) {
    fail(ErrorKind::kInvalidArgument, "{} has more than {} dimensions", output.name, Tensor::kMaxRank);
  }
  if (tensor.empty()) return {};
  std::int64_t first = 0;
  std::int64_t last = 0;
  for (std::size_t dim = 0; dim < tensor.rank; ++dim) {
    (tensor.strides[dim] < 0 ? first : last) += (tensor.shape[dim] - 1) * tensor.stride_bytes(dim);
  }
  return {static_cast<std::byte*>(tensor.data) + first, static_cast<std::size_t>(last - first + size_of(tensor.dtype))};
}

/// "[3, 17]" for the element at this place in row-major order.
std::string index_text(const Tensor& tensor, std::int64_t place) {
  std::vector<std::string> index(tensor.rank);
  for (std::size_t dim = tensor.rank; dim-- > 0; place /= tensor.shape[dim]) {
    index[dim] = std::to_string(place % tensor.shape[dim]);
  }
  return "[" + join(index, std::identity()) + "]";
}

}  // namespace

Outputs::Outputs(std::span<const Example::Output> outputs) : outputs_(outputs) {
  std::vector<Region> apart;
  for (const Example::Output& output : outputs) {
    if (const Region region = region_of(output); region.bytes > 0) apart.push_back(region);
  }
  std::ranges::sort(apart, {}, &Region::start);
  for (const Region& region : apart) {
    // Two that only touch may be separate allocations, which one copy can't span.
    if (regions_.empty() || region.start >= regions_.back().start + regions_.back().bytes) {
      regions_.push_back(region);
    } else {
      Region& last = regions_.back();
      last.bytes = std::max(last.bytes, static_cast<std::size_t>(region.start - last.start) + region.bytes);
    }
  }
}

template <class Visit>
std::int64_t Outputs::walk(const Tensor& tensor, Visit visit) const {
  if (tensor.empty()) return 0;
  const auto* data = static_cast<const std::byte*>(tensor.data);
  const auto region = std::prev(std::ranges::upper_bound(regions_, data, {}, &Region::start));
  std::array<std::int64_t, Tensor::kMaxRank> index{};
  std::int64_t offset = data - region->start;
  for (std::int64_t passed = 0;; ++passed) {
    if (!visit(static_cast<std::size_t>(region - regions_.begin()), static_cast<std::size_t>(offset))) return passed;
    std::size_t dim = tensor.rank;
    for (; dim > 0 && ++index[dim - 1] == tensor.shape[dim - 1]; --dim) {
      offset -= (tensor.shape[dim - 1] - 1) * tensor.stride_bytes(dim - 1);
      index[dim - 1] = 0;
    }
    if (dim == 0) return passed + 1;
    offset += tensor.stride_bytes(dim - 1);
  }
}

void Outputs::clear(Image& image, std::size_t output) const {
  const Tensor& tensor = outputs_[output].tensor;
  walk(tensor, [&](std::size_t region, std::size_t offset) {
    std::memset(&image[region][offset], 0, static_cast<std::size_t>(size_of(tensor.dtype)));
    return true;
  });
}

std::string Outputs::compare(const Image& got, const Image& wanted, std::optional<double> tolerance) const {
  if (got == wanted || tolerance == std::numeric_limits<double>::infinity()) return {};
  for (const Example::Output& output : outputs_) {
    if (std::string difference = compare(output, got, wanted, tolerance); !difference.empty()) return difference;
  }
  return {};
}

std::string Outputs::compare(const Example::Output& output, const Image& got, const Image& wanted,
                             std::optional<double> tolerance) const {
  const Tensor& tensor = output.tensor;
  std::string values;
  const auto verdict = [&](std::int64_t place) {
    return values.empty() ? "" : text("{}{} is {} from the default", output.name, index_text(tensor, place), values);
  };

  const auto* format = std::ranges::find(kFloats, tensor.dtype, &FloatFormat::dtype);
  if (format == kFloats.end()) {
    return verdict(walk(tensor, [&](std::size_t region, std::size_t offset) {
      const char* given = &got[region][offset];
      const char* right = &wanted[region][offset];
      if (std::memcmp(given, right, static_cast<std::size_t>(size_of(tensor.dtype))) == 0) return true;
      values = text("{}, but {}", integer_text(given, tensor.dtype), integer_text(right, tensor.dtype));
      return false;
    }));
  }

  // A sum that nearly cancels keeps the error of its terms, for whose size the median magnitude stands. A mean would
  // not do, since what the call didn't write may be any bits.
  const double typical = [&] {
    constexpr std::size_t kSamples = 4096;
    std::vector<double> magnitudes;
    std::int64_t count = 1;
    for (std::size_t dim = 0; dim < tensor.rank; ++dim) count *= tensor.shape[dim];
    const std::int64_t every = count / static_cast<std::int64_t>(kSamples) | 1;
    std::int64_t left = 0;
    walk(tensor, [&](std::size_t region, std::size_t offset) {
      if (left-- > 0) return true;
      left = every - 1;
      if (const double value = format->read(&wanted[region][offset]); std::isnormal(value))
        magnitudes.push_back(std::abs(value));
      return true;
    });
    const auto middle = magnitudes.begin() + std::ssize(magnitudes) / 2;
    std::ranges::nth_element(magnitudes, middle);
    return magnitudes.empty() ? 0 : *middle;
  }();
  const double share = tolerance.value_or(format->tolerance);
  return verdict(walk(tensor, [&](std::size_t region, std::size_t offset) {
    const double given = format->read(&got[region][offset]);
    const double right = format->read(&wanted[region][offset]);
    if (given == right || (std::isnan(given) && std::isnan(right))) return true;
    if (std::isfinite(right) && std::abs(given - right) <= share * (std::abs(right) + typical)) return true;
    values = text("{:.7g}, but {:.7g}", given, right);
    return false;
  }));
}

}  // namespace kjit
