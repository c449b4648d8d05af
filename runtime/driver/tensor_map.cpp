// The driver answers any fault in a descriptor with "invalid argument", so each rule of cuTensorMapEncodeTiled is
// checked here first.

#include "driver/tensor_map.hpp"

#include <algorithm>
#include <bit>
#include <span>

namespace kjit {
namespace {

constexpr std::int64_t kAlignment = 16;
constexpr std::int64_t kMaxSize = std::int64_t{1} << 32U;
constexpr std::int64_t kMaxStrideBytes = std::int64_t{1} << 40U;
constexpr std::int64_t kMaxBox = 256;
constexpr std::int64_t kMaxStep = 8;

template <class... Args>
[[noreturn]] void reject(fmt::format_string<const Args&...> pattern, const Args&... args) {
  fail(ErrorKind::kInvalidArgument, "tensor_map: {}", text(pattern, args...));
}

/// The type matters for reductions and for the NaN fill. Any other dtype moves as the unsigned integer of its size.
CUtensorMapDataType type_of(DType dtype) {
  if (dtype == DType::kFp16) return CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
  if (dtype == DType::kBf16) return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
  if (dtype == DType::kFp32) return CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
  if (dtype == DType::kFp64) return CU_TENSOR_MAP_DATA_TYPE_FLOAT64;
  if (dtype == DType::kInt32) return CU_TENSOR_MAP_DATA_TYPE_INT32;
  if (dtype == DType::kInt64) return CU_TENSOR_MAP_DATA_TYPE_INT64;
  if (size_of(dtype) == 8) return CU_TENSOR_MAP_DATA_TYPE_UINT64;
  if (size_of(dtype) == 4) return CU_TENSOR_MAP_DATA_TYPE_UINT32;
  return size_of(dtype) == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16 : CU_TENSOR_MAP_DATA_TYPE_UINT8;
}

/// The driver numbers both the swizzles and the promotions by their place in such a list.
unsigned place_in(const std::array<int, 4>& allowed, const char* option, int bytes) {
  const auto* found = std::ranges::find(allowed, bytes);
  if (found == allowed.end())
    reject("{} is {}, expected 0, {}, {} or {}", option, bytes, allowed[1], allowed[2], allowed[3]);
  return static_cast<unsigned>(found - allowed.begin());
}

void check_tensor(const Tensor& tensor) {
  if (tensor.device < kCurrentDevice) reject("the tensor is on the host, expected a CUDA device");
  if (tensor.rank < 1 || tensor.rank > Tensor::kMaxRank) {
    reject("the tensor has {} dimensions, expected 1 to {}", tensor.rank, Tensor::kMaxRank);
  }
  if (std::bit_cast<std::uintptr_t>(tensor.data) % kAlignment != 0)
    reject("the tensor's address is not a multiple of 16");
  for (std::size_t dim = 0; dim < tensor.rank; ++dim) {
    const std::int64_t size = tensor.shape[dim];
    const std::int64_t stride = tensor.strides[dim];
    if (size < 1 || size > kMaxSize) reject("dimension {} has size {}, expected 1 to 2^32", dim, size);
    if (size == 1) continue;  // Its stride is never used.
    if (dim + 1 == tensor.rank) {
      if (stride != 1) reject("the last dimension has stride {}, expected 1", stride);
    } else if (stride < 0 || stride >= kMaxStrideBytes / size_of(tensor.dtype) ||
               tensor.stride_bytes(dim) % kAlignment != 0) {
      reject("dimension {} has a stride of {} elements, expected a multiple of 16 bytes from 0 to 2^40", dim, stride);
    }
  }
}

void check_box(const Tensor& tensor, const TensorMapOptions& options) {
  for (std::size_t dim = 0; dim < Tensor::kMaxRank; ++dim) {
    const std::int64_t size = options.box[dim];
    const std::int64_t step = options.steps[dim];
    if (dim >= tensor.rank) {
      if (size != 0 || step != 0) reject("the box or the steps have more dimensions than the tensor's {}", tensor.rank);
    } else if (size < 1 || size > kMaxBox) {
      reject("the box has size {} in dimension {}, expected 1 to {} in each of the tensor's {}", size, dim, kMaxBox,
             tensor.rank);
    } else if (step < 0 || step > (dim + 1 == tensor.rank ? 1 : kMaxStep)) {
      reject("the step is {} in dimension {}, expected 1 to {}, and 1 in the last", step, dim, kMaxStep);
    }
  }
  const std::int64_t row_bytes = options.box[tensor.rank - 1] * size_of(tensor.dtype);
  if (row_bytes % kAlignment != 0) reject("a row of the box has {} bytes, expected a multiple of 16", row_bytes);
  if (options.swizzle != 0 && row_bytes > options.swizzle) {
    reject("a row of the box has {} bytes, more than the swizzle's {}", row_bytes, options.swizzle);
  }
}

void check_room(const Tensor& tensor, const TensorMapOptions& options, const Gpu& gpu) {
  std::int64_t bytes = size_of(tensor.dtype);
  for (std::size_t dim = 0; dim < tensor.rank; ++dim) {
    const std::int64_t step = std::max<std::int64_t>(options.steps[dim], 1);
    bytes *= (options.box[dim] + step - 1) / step;
  }
  if (bytes > gpu.max_shared_bytes) {
    reject("the box has {} bytes, more than the {} of a block's shared memory", bytes, gpu.max_shared_bytes);
  }
}

}  // namespace

TensorMap encode_tensor_map(Driver& driver, const Tensor& tensor, const TensorMapOptions& options) {
  static_assert(sizeof(TensorMap) == sizeof(CUtensorMap) && alignof(TensorMap) >= alignof(CUtensorMap));
  const unsigned swizzle = place_in({0, 32, 64, 128}, "swizzle", options.swizzle);
  const unsigned promotion = place_in({0, 64, 128, 256}, "l2_promotion", options.l2_promotion);
  check_tensor(tensor);
  check_box(tensor, options);
  const CUtensorMapDataType type = type_of(tensor.dtype);
  if (options.nan_fill && type < CU_TENSOR_MAP_DATA_TYPE_FLOAT16) {
    reject("nan_fill needs fp16, bf16, fp32 or fp64, not {}", name_of(tensor.dtype));
  }
  const Context context = driver.context(tensor.device);
  if (context.gpu->target.sm < 90) {
    fail(ErrorKind::kUnsupported, "tensor_map: TMA needs sm_90 or later, not {}", context.gpu->target.name());
  }
  check_room(tensor, options, *context.gpu);

  // The driver lists the innermost dimension first, and takes no stride for it.
  std::array<cuuint64_t, Tensor::kMaxRank> shape{};
  std::array<cuuint64_t, Tensor::kMaxRank> strides{};
  std::array<cuuint32_t, Tensor::kMaxRank> box{};
  std::array<cuuint32_t, Tensor::kMaxRank> steps{};
  for (std::size_t dim = 0; dim < tensor.rank; ++dim) {
    const std::size_t place = tensor.rank - 1 - dim;
    shape[place] = static_cast<cuuint64_t>(tensor.shape[dim]);
    strides[place] = static_cast<cuuint64_t>(tensor.shape[dim] > 1 ? tensor.stride_bytes(dim) : kAlignment);
    box[place] = static_cast<cuuint32_t>(options.box[dim]);
    steps[place] = static_cast<cuuint32_t>(std::max<std::int64_t>(options.steps[dim], 1));
  }

  const ContextScope scope(driver.api(), context.handle);
  TensorMap map;
  driver.more().encode_tensor_map(
      reinterpret_cast<CUtensorMap*>(&map), type, static_cast<cuuint32_t>(tensor.rank), tensor.data, shape.data(),
      &strides[1], box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, static_cast<CUtensorMapSwizzle>(swizzle),
      static_cast<CUtensorMapL2promotion>(promotion),
      options.nan_fill ? CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA : CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return map;
}

}  // namespace kjit
