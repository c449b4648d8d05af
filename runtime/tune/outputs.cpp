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
double read_wide(const char* bytes) {
  T value{};
  std::memcpy(&value, bytes, sizeof(value));
  return value;
}

/// A float narrower than fp32, whose bits are moved to where fp32 has them and then scaled to its own bias. That is
/// right for subnormals too.
template <unsigned kExponentBits, unsigned kMantissaBits, bool kHasInfinity = true>
double read_narrow(const char* bytes) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, bytes, (1 + kExponentBits + kMantissaBits) / 8);
  constexpr std::uint32_t kSign = 1U << (kExponentBits + kMantissaBits);
  constexpr std::uint32_t kInfinity = kSign - (1U << kMantissaBits);
  constexpr auto kRebias = std::bit_cast<float>((255 - (1U << (kExponentBits - 1))) << 23U);
  const std::uint32_t magnitude = bits & (kSign - 1);
  double value = std::bit_cast<float>(magnitude << (23 - kMantissaBits)) * kRebias;
  if (kHasInfinity && magnitude == kInfinity) value = std::numeric_limits<double>::infinity();
  if (kHasInfinity ? magnitude > kInfinity : magnitude == kSign - 1) value = std::numeric_limits<double>::quiet_NaN();
  return (bits & kSign) != 0 ? -value : value;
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

/// A tensor's elements in row-major order, as offsets in bytes from the first.
class Elements {
 public:
  explicit Elements(const Tensor& tensor) : tensor_(&tensor) {
    for (std::size_t dim = 0; dim < tensor.rank; ++dim) count_ *= tensor.shape[dim];
  }

  std::int64_t count() const { return count_; }

  std::int64_t offset(std::int64_t place) const {
    std::int64_t bytes = 0;
    for (std::size_t dim = tensor_->rank; dim-- > 0; place /= tensor_->shape[dim]) {
      bytes += place % tensor_->shape[dim] * tensor_->stride_bytes(dim);
    }
    return bytes;
  }

  /// "[3, 17]".
  std::string index(std::int64_t place) const {
    std::vector<std::string> numbers(tensor_->rank);
    for (std::size_t dim = tensor_->rank; dim-- > 0; place /= tensor_->shape[dim]) {
      numbers[dim] = std::to_string(place % tensor_->shape[dim]);
    }
    return "[" + join(numbers, std::identity()) + "]";
  }

  /// The place of the first for which `visit(offset)` is false, or else the count.
  template <class Visit>
  std::int64_t walk(Visit visit) const {
    const std::size_t rank = tensor_->rank;
    const std::int64_t width = rank > 0 ? tensor_->shape[rank - 1] : 1;
    const std::int64_t stride = rank > 0 ? tensor_->stride_bytes(rank - 1) : 0;
    for (std::int64_t row = 0; row < count_; row += width) {
      const std::int64_t start = offset(row);
      for (std::int64_t column = 0; column < width; ++column) {
        if (!visit(start + column * stride)) return row + column;
      }
    }
    return count_;
  }

 private:
  const Tensor* tensor_;
  std::int64_t count_ = 1;
};

/// One output of a candidate and of the default, each by the address of its first element.
struct Comparison {
  const Example::Output* output;
  const char* got;
  const char* wanted;

  template <class Agree, class Show>
  std::string first_difference(Agree agree, Show show) const {
    const Elements elements(output->tensor);
    const std::int64_t place = elements.walk([&](std::int64_t at) { return agree(got + at, wanted + at); });
    if (place == elements.count()) return {};
    const std::int64_t at = elements.offset(place);
    return text("{}{} is {}, but {} from the default", output->name, elements.index(place), show(got + at),
                show(wanted + at));
  }

  std::string as_integers() const {
    const auto size = static_cast<std::size_t>(size_of(output->tensor.dtype));
    const auto show = [&](const char* at) {
      std::uint64_t bits = 0;
      std::memcpy(&bits, at, size);
      if (!name_of(output->tensor.dtype).starts_with("int")) return std::to_string(bits);
      const std::size_t spare = 64 - 8 * size;
      return std::to_string(static_cast<std::int64_t>(bits << spare) >> spare);
    };
    return first_difference([&](const char* one, const char* other) { return std::memcmp(one, other, size) == 0; },
                            show);
  }

  template <double (*Read)(const char*)>
  std::string as_floats(double tolerance) const {
    const double typical = median_magnitude(Read);
    const auto agree = [&](const char* one, const char* other) {
      const double given = Read(one);
      const double right = Read(other);
      if (!std::isfinite(right)) return given == right || (std::isnan(given) && std::isnan(right));
      return std::abs(given - right) <= tolerance * (std::abs(right) + typical);
    };
    return first_difference(agree, [](const char* at) { return text("{:.7g}", Read(at)); });
  }

  /// A sum that nearly cancels keeps the error of its terms, for whose size this stands. A mean would not do, since
  /// what the call didn't write may be any bits.
  double median_magnitude(double (*read)(const char*)) const {
    constexpr std::int64_t kSamples = 4096;
    const Elements elements(output->tensor);
    const std::int64_t step = elements.count() / kSamples / 2 * 2 + 1;  // Odd, so as not to stay in one column.
    std::vector<double> magnitudes;
    for (std::int64_t place = 0; place < elements.count(); place += step) {
      if (const double value = read(wanted + elements.offset(place)); std::isnormal(value))
        magnitudes.push_back(std::abs(value));
    }
    const auto middle = magnitudes.begin() + std::ssize(magnitudes) / 2;
    std::ranges::nth_element(magnitudes, middle);
    return magnitudes.empty() ? 0 : *middle;
  }

  /// The defaults are a unit or two in the last place for the narrow types, and a long sum's error for the wide.
  std::string run(std::optional<double> tolerance) const {
    const DType dtype = output->tensor.dtype;
    if (dtype == DType::kFp64) return as_floats<read_wide<double>>(tolerance.value_or(1e-10));
    if (dtype == fp32) return as_floats<read_wide<float>>(tolerance.value_or(1e-4));
    if (dtype == fp16) return as_floats<read_narrow<5, 10>>(tolerance.value_or(2e-3));
    if (dtype == bf16) return as_floats<read_narrow<8, 7>>(tolerance.value_or(1.6e-2));
    if (dtype == fp8_e4m3) return as_floats<read_narrow<4, 3, false>>(tolerance.value_or(0.125));
    if (dtype == fp8_e5m2) return as_floats<read_narrow<5, 2>>(tolerance.value_or(0.25));
    return as_integers();
  }
};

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

std::pair<std::size_t, std::size_t> Outputs::locate(const Tensor& tensor) const {
  const auto* data = static_cast<const std::byte*>(tensor.data);
  const auto region = std::prev(std::ranges::upper_bound(regions_, data, {}, &Region::start));
  return {region - regions_.begin(), data - region->start};
}

void Outputs::clear(Image& image, std::size_t output, const Image& got, const Image& wanted) const {
  const Tensor& tensor = outputs_[output].tensor;
  if (tensor.empty()) return;
  const auto [region, offset] = locate(tensor);
  Elements(tensor).walk([first = &image[region][offset], one = &got[region][offset], other = &wanted[region][offset],
                         size = size_of(tensor.dtype)](std::int64_t at) {
    int differing = 0;
    int set = 0;
    for (std::int64_t byte = at; byte < at + size; ++byte) {
      differing |= one[byte] ^ other[byte];
      set |= other[byte];
    }
    if (differing == 0 && set != 0) std::fill_n(first + at, size, 0);
    return true;
  });
}

std::string Outputs::compare(const Image& got, const Image& wanted, std::optional<double> tolerance) const {
  if (tolerance == std::numeric_limits<double>::infinity()) return {};
  for (const Example::Output& output : outputs_) {
    if (output.tensor.empty()) continue;
    const auto [region, offset] = locate(output.tensor);
    if (got[region] == wanted[region]) continue;
    std::string difference = Comparison{&output, &got[region][offset], &wanted[region][offset]}.run(tolerance);
    if (!difference.empty()) return difference;
  }
  return {};
}

}  // namespace kjit
