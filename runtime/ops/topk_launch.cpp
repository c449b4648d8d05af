#include "ops/topk_launch.hpp"

#include <bit>
#include <cmath>

#include "ops/common.hpp"

namespace kjit::ops {
namespace {

using kernels::TopkParams;

/// What a short row in a wide buffer can afford to read before it knows its length.
constexpr u32 kEagerInWideBuffer = kernels::kChunk;

/// In a batch of up to this many bytes DRAM has time to spare, so every thread of a cluster prefetches a line.
constexpr std::int64_t kMaxPrefetchedBatch = std::int64_t{8} << 20U;

/// The kernel takes 64 registers, so a multiprocessor holds this many of its threads.
constexpr std::int64_t kResidentThreads = 1024;

constexpr std::int64_t kSmallBlock = kernels::kMinTopkBlock;
constexpr std::int64_t kMediumBlock = 512;
constexpr std::int64_t kLargeBlock = kernels::kMaxTopkBlock;

constexpr std::int64_t held_by(std::int64_t threads) { return threads * kernels::kScoresPerThread; }

constexpr std::size_t shared_bytes(u32 picks, u32 candidates) {
  return sizeof(kernels::SelectShared) + sizeof(u32) * (picks + 2 * candidates);
}

/// Every GPU from sm_80 has this much. With more, two blocks would also take 32 KB of an H100's L1, which holds their
/// loads in flight.
constexpr std::size_t kUsualSharedBytes = 97 * 1024UL;
static_assert(shared_bytes(kernels::kMaxTopk, kernels::kMaxCandidates) <= kUsualSharedBytes);

/// In a batch of several waves and with a small k, filtering pays from a shorter row on, since four blocks with small
/// buffers then share a multiprocessor.
constexpr std::int64_t kMaxEarlyTopk = 512;
constexpr u32 kEarlyDirectRow = 8192;
constexpr std::int64_t kMaxEarlyRow = 49152;
constexpr std::size_t kEarlySharedBytes = 48 * 1024UL;

struct Geometry {
  std::int64_t block = 0;
  std::int64_t cluster = 1;
  std::int64_t spares = 0;  ///< With any, a row has one home block. With none, it has a cluster.
  bool filters_early = false;
};

class Chooser {
 public:
  Chooser(const Kernel& kernel, const TopkParams& params, DType dtype, Stream stream)
      : kernel_(&kernel),
        stream_(stream),
        rows_(params.rows),
        length_(params.max_length),
        k_(params.k),
        is_narrow_(dtype == bf16),
        multiprocessors_(kernel.gpu().multiprocessors) {}

  /// A team's exchanges cost most of a microsecond. So a row that one block could hold in registers gains only from
  /// small blocks, on an idle GPU.
  Geometry choose() const {
    constexpr std::int64_t kMinSparesRow = 32768;
    if (length_ <= kernels::kMaxSoloRow || !kernels::has_teams(kernel_->gpu().target.sm)) return solo();
    const auto useful = static_cast<std::int64_t>(
        std::min<u64>(std::bit_ceil(static_cast<u64>(ceil_div(length_, kernels::kChunk))), kernels::kMaxTopkCluster));
    if (length_ <= held_by(kLargeBlock))
      return runs_at_once({kSmallBlock, useful}) ? Geometry{kSmallBlock, useful} : solo();

    constexpr std::int64_t kLeastForLongRows = 8;
    for (std::int64_t blocks = useful; blocks > 1; blocks /= 2) {
      if (blocks < kLeastForLongRows && length_ > kMinSparesRow) {
        if (const Geometry shared = with_spares(); shared.spares > 0) return shared;
      }
      const Geometry clusters{length_ <= held_by(kSmallBlock * blocks) ? kSmallBlock : kMediumBlock, blocks};
      const bool doubles_up = blocks == kLeastForLongRows && length_ > kMinSparesRow;
      if (doubles_up ? rows_ <= resident_clusters(clusters) : runs_at_once(clusters)) return clusters;
    }
    return solo();
  }

 private:
  std::int64_t resident_clusters(Geometry geometry) const {
    return kernel_->max_clusters(
        {.block = geometry.block, .cluster = geometry.cluster, .shared_bytes = kUsualSharedBytes, .stream = stream_});
  }

  /// Whether every block can have a multiprocessor to itself, though two fit on each.
  bool runs_at_once(Geometry geometry) const {
    const std::int64_t resident = resident_clusters(geometry);
    return rows_ * geometry.cluster <= multiprocessors_ &&
           rows_ <= (geometry.cluster == kernels::kMaxTopkCluster ? (resident + 1) / 2 : resident);
  }

  /// The more rows, the fewer and smaller the teams, since spares and large clusters take room from the other rows.
  /// Spares that find no job delay a small batch.
  Geometry with_spares() const {
    constexpr std::int64_t kMaxSparesPerRow = 3;
    // A thread reads each row's length. In bf16 a lone block is fast enough that only a small batch gains.
    if (rows_ >= (is_narrow_ ? multiprocessors_ / 2 : std::min(kMediumBlock, 7 * multiprocessors_ / 2))) return {};
    Geometry geometry{kMediumBlock, rows_ <= multiprocessors_ / 2 ? 16 : 8};
    if (resident_clusters(geometry) == 0) geometry.cluster /= 2;
    const std::int64_t resident = resident_clusters(geometry);
    const std::int64_t homes = ceil_div(rows_, geometry.cluster);
    geometry.spares = std::min(std::max(resident - homes, resident / 4), kMaxSparesPerRow * homes) * geometry.cluster;
    return geometry;
  }

  /// Every warp pays for each phase, so a block is no larger than its row can fill. With more rows than
  /// multiprocessors, two or more blocks on each overlap their phases, which matters until rows are so long that
  /// streaming is all there is.
  Geometry solo() const {
    constexpr std::int64_t kStreamingRow = 131072;
    if (length_ <= held_by(kSmallBlock)) return {kSmallBlock};
    if (rows_ > kResidentThreads / kSmallBlock * multiprocessors_ && k_ <= kMaxEarlyTopk && length_ > kEarlyDirectRow &&
        length_ <= kMaxEarlyRow)
      return {.block = kSmallBlock, .filters_early = true};
    if (rows_ > 2 * multiprocessors_ && length_ <= kernels::kMaxDirectRow) return {kSmallBlock};
    const bool fills_large = length_ > held_by(kMediumBlock) && (!is_narrow_ || length_ <= held_by(kLargeBlock));
    return {length_ > kStreamingRow || (rows_ <= multiprocessors_ && fills_large) ? kLargeBlock : kMediumBlock};
  }

  const Kernel* kernel_;
  Stream stream_;
  std::int64_t rows_;
  std::int64_t length_;
  std::int64_t k_;
  bool is_narrow_;
  std::int64_t multiprocessors_;
};

/// The larger buffer is for a block that has its multiprocessor to itself, on the GPUs that have clusters.
u32 candidates_for(const Kernel& kernel, const Geometry& geometry, const TopkParams& params) {
  const std::int64_t block = geometry.block;
  if (params.max_length <= params.direct_length) return 0;
  const Launch roomy{.block = block, .shared_bytes = shared_bytes(params.picks, kernels::kMaxCandidatesRoomy)};
  if (block == kResidentThreads && roomy.shared_bytes <= static_cast<std::size_t>(kernel.gpu().max_shared_bytes) &&
      kernel.max_clusters(roomy) > 0)
    return kernels::kMaxCandidatesRoomy;
  constexpr u32 kPerWarp = 4 * kWarpSize;  // A warp reads that many at a time.
  const std::size_t bytes = geometry.filters_early ? kEarlySharedBytes : kUsualSharedBytes;
  const auto room = static_cast<u32>((bytes - shared_bytes(params.picks, 0)) / (2 * sizeof(u32)));
  return std::min(kernels::kMaxCandidates, room / kPerWarp * kPerWarp);
}

/// The thinnest sampling whose survivors seldom overflow one buffer. The root of the number of samples above the bar is
/// about 2.15 more than that of the number in the top k, and 1.75 more again covers 3.5 standard deviations.
u32 sample_shift_for(const TopkParams& params) {
  constexpr u32 kDensest = 3;
  u32 shift = kernels::kMaxSampleShift;
  for (; shift > kDensest; --shift) {
    const auto stride = static_cast<float>(1U << shift);
    const float root = std::sqrt(static_cast<float>(params.k) / stride) + 3.9F;
    if (root * root * stride <= static_cast<float>(params.candidates)) break;
  }
  return shift;
}

/// What is read of a row before its length is known. Without its start, that is nothing.
void read_ahead(const Geometry& geometry, DType dtype, TopkParams& params) {
  if (params.starts.data != nullptr) return;
  const bool is_small = geometry.cluster > 1 && geometry.spares == 0 &&
                        std::int64_t{params.rows} * params.max_length * size_of(dtype) <= kMaxPrefetchedBatch;
  const bool is_narrow = params.max_length <= kernels::kMaxDirectRow || (is_small && geometry.block == kSmallBlock);
  params.eager_length = is_narrow ? params.max_length : kEagerInWideBuffer;
  params.prefetch_length = is_small ? params.max_length : params.eager_length;
}

void limit_plain_rows(const Geometry& geometry, TopkParams& params) {
  if (params.has_row_lists) return;
  const bool is_paged = params.page.multiplier != 0;
  std::int64_t length = std::min<std::int64_t>(params.max_length, held_by(geometry.block));
  if (geometry.cluster > 1) length = std::min<std::int64_t>(length, kernels::kMaxSoloRow);
  if (is_paged) length = std::min(length, geometry.block * params.page.size);
  params.plain_length = static_cast<u32>(length);
  params.plain_pages = is_paged ? static_cast<u32>(ceil_div(length, params.page.size)) : 1;
}

}  // namespace

void launch_topk(const Kernel& kernel, TopkParams& params, DType dtype, Stream stream) {
  const Geometry geometry = Chooser(kernel, params, dtype, stream).choose();
  const auto [block, cluster, spares, filters_early] = geometry;
  const std::int64_t per_row = spares > 0 ? 1 : cluster;
  const std::int64_t homes = ceil_div(params.rows * per_row, cluster) * cluster;
  params.grid = {.spares = static_cast<u32>(spares),
                 .home_shift = static_cast<u32>(std::countr_zero(static_cast<u64>(per_row))),
                 .resident_rows = static_cast<u32>(kernel.gpu().multiprocessors * kResidentThreads / block)};
  params.picks = std::bit_ceil(std::max(params.k, kWarpSize));
  params.direct_length = filters_early ? kEarlyDirectRow : kernels::kMaxDirectRow;
  params.candidates = candidates_for(kernel, geometry, params);
  params.sample_shift = sample_shift_for(params);
  read_ahead(geometry, dtype, params);
  limit_plain_rows(geometry, params);
  kernel.launch({.grid = homes + spares,
                 .block = block,
                 .cluster = cluster,
                 .shared_bytes = shared_bytes(params.picks, params.candidates),
                 .stream = stream},
                params);
}

}  // namespace kjit::ops
