#pragma once

// An OpDeclaration once it has been read. Every name in it has become a slot of the call's frame:
//
//   the template's parameters | sizes and scalars | the GPU's facts | each tensor's facts

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kjit/typed_op.hpp"
#include "spec/expression.hpp"

namespace kjit::typed {

inline constexpr std::size_t kMaxArguments = 64;
/// What PyTorch and cudaMalloc give, and so what an output can be promised.
inline constexpr std::int64_t kMostAlignment = 256;

inline constexpr std::size_t kFirstVariable = Spec::kMaxParams;
inline constexpr std::size_t kFirstGpuFact = 128;
enum GpuFact : std::uint8_t {
  kMultiprocessors = kFirstGpuFact,
  kMaxSharedBytes,
  kSm,
  kResidentBlocks,
  kFirstTensorFact
};

/// From a tensor's first slot. All are 0 for one that is absent.
// clang-format off
enum TensorFact : std::uint8_t {  // NOLINT(readability-enum-initial-value): the last three begin or end ranges.
  kPresent, kData, kDevice, kDType, kItemSize, kNumel, kAlignment,
  kSize, kStride = kSize + Tensor::kMaxRank, kTensorFacts = kStride + Tensor::kMaxRank,
};
// clang-format on

inline constexpr std::size_t kSlots = kFirstTensorFact + kMaxArguments * kTensorFacts;

/// A tensor's dtype or one of its sizes.
struct Term {
  std::vector<Expression> allowed;  ///< Empty allows any.
  /// The parameter or size that this is, which the first tensor to have it sets.
  std::optional<std::size_t> binds;
};

struct Pattern {
  Term dtype;
  std::vector<Term> dims;
  std::string shape;         ///< As it was written.
  bool has_leading = false;  ///< The first of `dims` stands for any number of dimensions.
  bool is_written = false;
  bool is_optional = false;
  bool may_be_pinned = false;
  bool is_contiguous = false;
  unsigned free_strides = 0;  ///< A bit for each dimension that need not be dense.
  std::int64_t alignment = 1;
};

struct Argument {
  enum class Kind : std::uint8_t { kTensor, kInt, kFloat, kBool, kKey };

  std::string name;
  Kind kind = Kind::kTensor;
  std::size_t slot = 0;                    ///< A tensor's first. That of a key is its parameter's.
  std::optional<std::int64_t> fallback{};  ///< A scalar's default.
  Pattern pattern{};
  /// For an output with leading dimensions, the input that has them.
  std::size_t leading_like = 0;
};

/// An argument of the kernel, or a part of one.
struct Part {
  enum class Kind : std::uint8_t { kValue, kTensor, kNull, kTensorMap, kStruct, kArray };

  Kind kind = Kind::kValue;
  std::string path{};  ///< As in `Declaration::fields`.
  std::optional<std::size_t> parent{};
  std::optional<std::size_t> field{};  ///< Its place in `Form::fields`.
  Expression value{};
  std::size_t tensor = 0;    ///< Its place in `Form::arguments`.
  bool casts_const = false;  ///< The kernel may write the tensor, whatever its pointer says.
  std::size_t members = 0;   ///< How many a struct or an array is given.
  bool zeroes_rest = false;  ///< They end in "...".
  /// A tensor map's box, then its steps, swizzle, L2 promotion and NaN fill.
  std::vector<Expression> box{};
  std::vector<Expression> steps{};
  std::array<Expression, 3> map_options{};
};

struct Assignment {
  std::size_t param = 0;
  Expression value;
};

struct Form {
  std::string name;
  const Declaration* declaration = nullptr;
  std::vector<Argument> arguments;  ///< The inputs, then the outputs.
  std::size_t inputs = 0;
  std::vector<std::string> slot_names = std::vector<std::string>(kSlots);

  std::vector<Assignment> values;
  std::vector<Expression> require;
  std::vector<Expression> tuned_by;
  Expression entry;

  std::vector<Expression> grid, block, cluster;
  Expression shared_bytes;
  std::optional<bool> cooperative;
  bool reads_resident_blocks = false;
  std::vector<Part> parts;  ///< Each after the one that holds it.
  std::vector<std::string> fields;
};

/// Throws for any mistake that can be seen without the compiler. The form borrows `kernel`.
Form read_form(const Declaration& kernel, const OpDeclaration& declared);

}  // namespace kjit::typed
