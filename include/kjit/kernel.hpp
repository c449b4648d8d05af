#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "kjit/dtype.hpp"
#include "kjit/export.h"
#include "kjit/target.hpp"
#include "kjit/tensor.hpp"

struct CUstream_st;
struct CUfunc_st;

namespace kjit {

class KJIT_API Runtime;

/// The same type as `cudaStream_t` and `CUstream`. Null is the legacy default stream.
using Stream = CUstream_st*;

struct Gpu {
  int ordinal = 0;
  std::string name;
  Target target;
  int multiprocessors = 0;
  int max_shared_bytes = 0;  ///< For one block.
};

struct Dim3 {
  template <std::integral X = int, std::integral Y = int, std::integral Z = int>
  constexpr Dim3(X along_x = 1, Y along_y = 1, Z along_z = 1)
      : x(static_cast<std::int64_t>(along_x)),
        y(static_cast<std::int64_t>(along_y)),
        z(static_cast<std::int64_t>(along_z)) {}

  std::int64_t x, y, z;
};

struct Launch {
  Dim3 grid{};  ///< In blocks. An empty grid launches nothing.
  Dim3 block{};
  Dim3 cluster{};                ///< In blocks. Anything above one block needs sm_90.
  std::size_t shared_bytes = 0;  ///< Dynamic shared memory, up to the device's limit with no opt-in.
  Stream stream = nullptr;
  /// Makes all blocks resident at once, so that they can wait for each other. Left unset, it is an error for a kernel
  /// that synchronizes its grid; false says that this launch won't.
  std::optional<bool> cooperative{};
};

/// Cache entries store these numbers.
enum class ArgKind : std::uint8_t { kPointer, kSigned, kUnsigned, kFloat, kBool, kStruct };

/// The type of a kernel's parameter as the compiler saw it, or of an argument.
struct ArgType {
  ArgKind kind = ArgKind::kStruct;
  std::uint32_t size = 0;
  /// What a pointer points to, where that is a floating-point type, int32 or int64.
  std::optional<DType> element{};
};

/// One argument of a launch. It borrows the value.
struct Arg {
  Arg(const void* bytes, ArgType of_type) : value(bytes), type(of_type) {}

  /// A tensor passes its data pointer, once its dtype and device have been checked. One on the host must be pinned.
  Arg(const Tensor& tensor)
      : value(static_cast<const void*>(&tensor.data)),
        type{ArgKind::kPointer, sizeof(void*), tensor.dtype},
        device(tensor.device) {}

  template <class T>
  Arg(const T& object) : value(static_cast<const void*>(&object)), type{kind_of<T>(), sizeof(object)} {
    static_assert(std::is_trivially_copyable_v<T> && !std::is_array_v<T>, "a kernel takes its arguments as raw bytes");
  }

  const void* value;
  ArgType type;
  int device = kCurrentDevice;

 private:
  template <class T>
  static constexpr ArgKind kind_of() {
    if constexpr (std::is_pointer_v<T> || std::is_null_pointer_v<T>) return ArgKind::kPointer;
    if constexpr (std::is_same_v<T, bool>) return ArgKind::kBool;
    if constexpr (std::is_floating_point_v<T>) return ArgKind::kFloat;
    if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) return ArgKind::kSigned;
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) return ArgKind::kUnsigned;
    return ArgKind::kStruct;
  }
};

class Module;

/// A `__device__` or `__constant__` variable of one specialization in one context. It borrows its Runtime.
class KJIT_API Variable {
 public:
  /// In device memory.
  void* address() const { return address_; }
  std::size_t size() const { return size_; }

  /// Copies in the stream's order, from device or host memory. It waits for the stream only if the source is pinned,
  /// so host memory may be reused at once. A graph can capture a copy from device memory alone.
  void write(const void* from, std::size_t bytes, Stream stream = nullptr, std::size_t offset = 0) const;
  /// Copies to host memory, and waits for the stream.
  void read(void* to, std::size_t bytes, Stream stream = nullptr, std::size_t offset = 0) const;

  /// The same for a value that is the size of the whole variable.
  template <class T>
  void set(const T& value, Stream stream = nullptr) const {
    static_assert(std::is_trivially_copyable_v<T>);
    write(&value, whole(sizeof(value)), stream);
  }
  template <class T>
  T get(Stream stream = nullptr) const {
    static_assert(std::is_trivially_copyable_v<T>);
    T value{};
    read(&value, whole(sizeof(value)), stream);
    return value;
  }

 private:
  friend class Module;

  Variable(const Module& module, std::string_view name) : module_(&module), name_(name) {}

  std::size_t whole(std::size_t bytes) const;
  std::byte* part(std::size_t offset, std::size_t bytes) const;

  const Module* module_;
  std::string name_;
  void* address_ = nullptr;
  std::size_t size_ = 0;
};

/// One entry point of a specialization, loaded in one context. A small handle, usable from any thread for as long as
/// its Runtime lives.
class KJIT_API Kernel {
 public:
  /// Another entry point of the same cubin, by its place in the declaration.
  Kernel entry(std::size_t index) const;

  /// Checks the arguments against the kernel's own signature, and launches. Takes no lock and allocates nothing.
  template <class... Args>
  void launch(const Launch& config, const Args&... args) const {
    launch_with(config, std::array<Arg, sizeof...(Args)>{Arg(args)...});
  }
  void launch_with(const Launch& config, std::span<const Arg> args) const;

  /// How many clusters of this shape run at once on the launch's stream, which in a green context has only part of the
  /// GPU. The grid doesn't matter. The answer is remembered for the stream's context, so a launch path may ask.
  ///
  /// It is 0 if none fits, if the query fails, if clusters are turned off, and on Thor and from sm_120 on, where they
  /// have not been shown to pay. A launch may use clusters there all the same.
  int max_clusters(const Launch& config) const;

  /// The occupancy at the launch's block and shared memory. It is 0 if not even one block fits.
  int blocks_per_multiprocessor(const Launch& config) const;
  /// How many blocks run at once on the launch's stream: the largest cooperative grid. The launch's own grid doesn't
  /// matter. The answer is remembered, so a launch path may ask.
  int resident_blocks(const Launch& config) const;

  /// By its name in C++, such as "table" or "ns::counts<4>". All entry points of a specialization share it.
  Variable variable(std::string_view name) const;

  /// The address at which this kernel finds the tensor, for a struct's field. Empty unless that is on the kernel's GPU
  /// or in pinned host memory.
  std::optional<void*> address_of(const Tensor& tensor) const;

  std::span<const ArgType> signature() const;
  const Gpu& gpu() const;
  /// The `CUfunction`.
  CUfunc_st* handle() const;

 private:
  friend class Runtime;
  friend class Winners;
  friend std::span<const std::uint32_t> layout_of(const Kernel& kernel);

  Kernel(const Module& module, std::size_t entry) : module_(&module), entry_(entry) {}

  const Module* module_;
  std::size_t entry_;
};

}  // namespace kjit
