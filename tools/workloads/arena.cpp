#include "workloads/arena.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <sstream>
#include <stdexcept>
#include <utility>

namespace kjit::workloads {
namespace {

constexpr std::size_t kPinnedGuardBytes = 4096;

/// SplitMix64, which is fast enough for gigabytes. No two calls give the same bytes.
void fill_randomly(std::span<char> bytes) {
  static std::uint64_t state = Random(0).bits();
  std::uint64_t counter = state;
  const auto next = [&] {
    std::uint64_t word = counter += 0x9E3779B97F4A7C15;
    word = (word ^ word >> 30U) * 0xBF58476D1CE4E5B9;
    word = (word ^ word >> 27U) * 0x94D049BB133111EB;
    return word ^ word >> 31U;
  };
  for (; bytes.size() >= sizeof(counter); bytes = bytes.subspan(sizeof(counter))) {
    const std::uint64_t word = next();
    std::memcpy(bytes.data(), &word, sizeof(word));
  }
  for (char& byte : bytes) byte = static_cast<char>(next());
  state = counter;
}

std::shared_ptr<char> allocate(Arena::Memory memory, std::size_t bytes) {
  if (memory == Arena::Memory::kDevice) {
    const auto buffer = std::make_shared<gpu::Buffer>(rig().device, bytes);
    return {buffer, buffer->data()};
  }
  const gpu::Driver* driver = &rig().device.driver();
  void* start = nullptr;
  driver->allocate_pinned(&start, bytes);
  return {static_cast<char*>(start), [driver](char* pinned) { driver->release_pinned.quietly(pinned); }};
}

/// From the first element to the end of the last.
std::int64_t span_bytes(const Tensor& tensor) {
  if (tensor.empty()) return 0;
  std::int64_t bytes = size_of(tensor.dtype);
  for (std::size_t dim = 0; dim < tensor.rank; ++dim) bytes += (tensor.shape[dim] - 1) * tensor.stride_bytes(dim);
  return bytes;
}

void describe_difference(std::ostream& out, const Arena::Allocation& allocation, const char* found) {
  const std::vector<char>& expected = allocation.host;
  if (std::memcmp(expected.data(), found, expected.size()) == 0) return;
  std::size_t count = 0;
  for (std::size_t index = 0; index < expected.size(); ++index) count += expected[index] != found[index] ? 1U : 0U;
  const auto [wanted, got] = std::mismatch(expected.begin(), expected.end(), found);
  const std::int64_t offset = wanted - expected.begin() - static_cast<std::int64_t>(allocation.start);
  out << allocation.name << ": " << count << " bytes differ, the first at offset " << offset;
  if (offset >= 0 && allocation.row_stride > 0) {
    out << " (row " << offset / allocation.row_stride << ", byte " << offset % allocation.row_stride << ")";
  }
  out << ", which is " << (*got & 0xFF) << ", expected " << (*wanted & 0xFF) << ". ";
}

}  // namespace

Tensor Arena::tensor(std::string name, DType dtype, Sizes shape, Sizes strides, std::int64_t offset) {
  Tensor view = strides.size() == 0 ? Tensor::dense(nullptr, dtype, shape, 0)
                                    : Tensor::strided(nullptr, dtype, shape, strides, 0);
  const std::size_t guard = memory_ == Memory::kDevice ? rig().guard_bytes : kPinnedGuardBytes;
  const std::size_t start = guard + static_cast<std::size_t>(offset);
  const std::size_t bytes = std::max<std::size_t>(start + static_cast<std::size_t>(span_bytes(view)) + guard, 1);
  allocations_.push_back({.name = std::move(name),
                          .device = allocate(memory_, bytes),
                          .host = std::vector<char>(bytes),
                          .start = start,
                          .row_stride = view.stride_bytes(0)});
  fill_randomly(allocations_.back().host);
  view.data = allocations_.back().device.get() + start;
  return view;
}

Tensor Arena::integers(std::string name, DType dtype, std::span<const std::int64_t> values, std::int64_t stride) {
  const Tensor vector = tensor(std::move(name), dtype, {std::ssize(values)}, {stride});
  set_integers(vector, values);
  return vector;
}

std::int64_t Arena::integer(const Tensor& view, Sizes index) {
  return view.dtype == int64 ? *host<std::int64_t>(view, index) : *host<std::int32_t>(view, index);
}

void Arena::set_integers(const Tensor& vector, std::span<const std::int64_t> values) {
  for (std::int64_t index = 0; const std::int64_t value : values) {
    if (vector.dtype == int64) {
      *host<std::int64_t>(vector, {index++}) = value;
    } else {
      *host<std::int32_t>(vector, {index++}) = static_cast<std::int32_t>(value);
    }
  }
}

void Arena::scramble(const Tensor& view) { fill_randomly(owner_of(view).host); }

void Arena::upload() {
  for (const Allocation& allocation : allocations_) {
    const std::vector<char>& host = allocation.host;
    if (memory_ == Memory::kPinned) {
      std::ranges::copy(host, allocation.device.get());
    } else {
      rig().device.driver().upload(std::bit_cast<CUdeviceptr>(allocation.device.get()), host.data(), host.size());
    }
  }
}

std::string Arena::differences() const {
  static std::vector<char> downloaded;
  std::ostringstream out;
  const CUresult result = rig().device.try_synchronize();
  if (memory_ == Memory::kDevice) rig().device.driver().api.check(result, "run a kernel");
  for (const Allocation& allocation : allocations_) {
    const char* found = allocation.device.get();
    if (memory_ == Memory::kDevice) {
      downloaded.resize(std::max(downloaded.size(), allocation.host.size()));
      rig().device.driver().download(downloaded.data(), std::bit_cast<CUdeviceptr>(found), allocation.host.size());
      found = downloaded.data();
    }
    describe_difference(out, allocation, found);
  }
  return out.str();
}

Arena::Allocation& Arena::owner_of(const Tensor& view) {
  for (Allocation& allocation : allocations_) {
    const auto offset = std::bit_cast<std::size_t>(view.data) - std::bit_cast<std::size_t>(allocation.device.get());
    if (offset < allocation.host.size()) return allocation;
  }
  throw std::out_of_range("the view is not in this arena");
}

void* Arena::locate(const Tensor& view, Sizes index) {
  Allocation& allocation = owner_of(view);
  std::int64_t offset = static_cast<char*>(view.data) - allocation.device.get();
  for (std::size_t dim = 0; const std::int64_t position : index) {
    if (position < 0 || position >= view.shape.at(dim)) throw std::out_of_range("the index is outside the view");
    offset += position * view.stride_bytes(dim++);
  }
  return &allocation.host.at(static_cast<std::size_t>(offset));
}

template <class T>
std::vector<T> download(const Tensor& view) {
  rig().device.synchronize();
  std::vector<T> values(static_cast<std::size_t>(span_bytes(view)) / sizeof(T));
  if (!values.empty()) {
    rig().device.driver().download(values.data(), std::bit_cast<CUdeviceptr>(view.data), values.size() * sizeof(T));
  }
  return values;
}

template std::vector<std::uint8_t> download(const Tensor&);
template std::vector<std::uint16_t> download(const Tensor&);
template std::vector<std::int32_t> download(const Tensor&);
template std::vector<float> download(const Tensor&);

Tensor columns(Tensor matrix, std::int64_t first, std::int64_t count) {
  matrix.data = static_cast<char*>(matrix.data) + first * matrix.stride_bytes(1);
  matrix.shape[1] = count;
  return matrix;
}

Tensor split_heads(Tensor matrix, std::int64_t heads) {
  const std::int64_t dim = matrix.shape[1] / heads;
  return Tensor::strided(matrix.data, matrix.dtype, {matrix.shape[0], heads, dim}, {matrix.strides[0], dim, 1},
                         matrix.device);
}

}  // namespace kjit::workloads
