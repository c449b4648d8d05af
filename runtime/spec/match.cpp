#include "kjit/match.hpp"

#include <cstdlib>
#include <span>
#include <utility>
#include <vector>

#include "base/format.hpp"
#include "base/strings.hpp"

namespace kjit {
namespace {

std::string list(const std::array<std::int64_t, Tensor::kMaxRank>& sizes, std::size_t rank) {
  return "[" + join(std::span(sizes).first(rank), [](std::int64_t size) { return std::to_string(size); }) + "]";
}

std::string place(int device) {
  if (device == kCurrentDevice) return "the current device";
  return device >= 0 ? text("cuda:{}", device) : "the host";
}

}  // namespace

const Match& Match::writable_in_any_order() const {
  if (tensor_->empty()) return *this;
  std::array<std::pair<std::int64_t, std::int64_t>, Tensor::kMaxRank> by_stride{};
  for (std::size_t dim = 0; dim < tensor_->rank; ++dim) {
    by_stride[dim] = {std::abs(tensor_->strides[dim]), tensor_->shape[dim]};
  }
  std::ranges::sort(by_stride);
  std::int64_t span = 1;
  for (const auto& [stride, size] : by_stride) {
    if (size <= 1) continue;
    if (stride < span) fail_strides("elements that don't overlap, since it is written");
    span += stride * (size - 1);
  }
  return *this;
}

void Match::fail_shape(Pattern pattern, bool heads_flattened) const {
  std::vector<std::string_view> sources;
  for (std::size_t index = 0; const Dim& dim : pattern) {
    const bool differs = heads_flattened || index >= tensor_->rank || tensor_->shape[index] != dim.size;
    const bool inherited = dim.extent != nullptr && dim.size >= 0;
    if (differs && inherited && std::ranges::find(sources, dim.extent->source) == sources.end()) {
      sources.emplace_back(dim.extent->source);
    }
    ++index;
  }
  fail(ErrorKind::kInvalidArgument, "{}: {} has shape {}, expected [{}]{}{}", op_, name_,
       list(tensor_->shape, tensor_->rank),
       join(pattern, [](const Dim& dim) { return dim.size < 0 ? "*" : std::to_string(dim.size); }),
       sources.empty() ? "" : " to match ", join(sources, std::identity(), " and "));
}

void Match::fail_strides(const char* expected) const {
  fail(ErrorKind::kInvalidArgument, "{}: {} has shape {} and strides {}, expected {}", op_, name_,
       list(tensor_->shape, tensor_->rank), list(tensor_->strides, tensor_->rank), expected);
}

void Match::fail_dtype(std::initializer_list<DType> allowed, const char* source) const {
  fail(ErrorKind::kInvalidArgument, "{}: {} has dtype {}, expected {}{}", op_, name_, name_of(tensor_->dtype),
       join(allowed, name_of, " or "), source != nullptr ? text(" to match {}", source) : "");
}

void Matcher::fail(const std::string& problem) const {
  kjit::fail(ErrorKind::kInvalidArgument, "{}: {}", op_, problem);
}

void Matcher::fail_memory(const char* name, const Tensor& tensor) const {
  if (tensor.device < kCurrentDevice) fail(text("{} is on the host, expected a CUDA device", name));
  if (tensor.device != device_) {
    fail(text("{} is on {}, expected {} to match {}", name, place(tensor.device), place(device_), first_));
  }
  if (tensor.rank > Tensor::kMaxRank)
    fail(text("{} has rank {}, expected at most {}", name, tensor.rank, Tensor::kMaxRank));
  if (tensor.data == nullptr) fail(text("{} has a null data pointer", name));
  fail(text("{} starts at {}, expected an address aligned for {}", name, tensor.data, name_of(tensor.dtype)));
}

}  // namespace kjit
