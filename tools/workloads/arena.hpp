#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kjit/tensor.hpp"
#include "workloads/random.hpp"
#include "workloads/rig.hpp"

namespace kjit::workloads {

/// The tensors of one call, and a copy on the host of every byte in and around them.
///
/// Its user prepares the host copy, uploads it, runs the op, and applies its reference to the host copy. The two must
/// then be equal, which checks the outputs, the inputs, the gaps between rows and the guard bytes at once.
class Arena {
 public:
  using Sizes = std::initializer_list<std::int64_t>;

  enum class Memory : std::uint8_t {
    kDevice,
    kPinned,  ///< Can still be read after a fault has killed the context.
  };

  struct Allocation {
    std::string name;
    std::shared_ptr<char> device;
    std::vector<char> host;
    std::size_t start = 0;  ///< Of the tensor.
    std::int64_t row_stride = 0;
  };

  explicit Arena(Memory memory = Memory::kDevice) : memory_(memory) {}

  /// Random bytes in an allocation of their own, `offset` bytes past a multiple of 256. No strides means dense.
  Tensor tensor(std::string name, DType dtype, Sizes shape, Sizes strides = {}, std::int64_t offset = 0);
  /// An int32 or int64 vector.
  Tensor integers(std::string name, DType dtype, std::span<const std::int64_t> values, std::int64_t stride = 1);

  /// The host copy of an element of any view into the arena. Indices left off the end are 0.
  template <class T = char>
  T* host(const Tensor& view, Sizes index = {}) {
    return static_cast<T*>(locate(view, index));
  }
  std::int64_t integer(const Tensor& view, Sizes index);
  void set_integers(const Tensor& vector, std::span<const std::int64_t> values);
  /// New random bytes for the whole allocation that holds the view.
  void scramble(const Tensor& view);

  void upload();
  /// Waits for the device. Empty if it holds what the host copy does, else where the two differ.
  std::string differences() const;

  const std::vector<Allocation>& allocations() const { return allocations_; }

 private:
  Allocation& owner_of(const Tensor& view);
  void* locate(const Tensor& view, Sizes index);

  Memory memory_;
  std::vector<Allocation> allocations_;
};

/// Waits for the device, and gives what it holds from a view's first element to its last, gaps included. It is for
/// outputs that a reference can judge but not predict: copy them to the arena once they have passed.
template <class T>
std::vector<T> download(const Tensor& view);

/// `count` columns of a matrix, as of a fused projection.
Tensor columns(Tensor matrix, std::int64_t first, std::int64_t count);
/// `[n, heads * dim]` seen as `[n, heads, dim]`.
Tensor split_heads(Tensor matrix, std::int64_t heads);

}  // namespace kjit::workloads
