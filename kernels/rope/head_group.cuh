#pragma once

// The phases of QK-norm and RoPE, for one lane of a group that takes a few heads of one token in turn.
//
// Every product and sum is written as its own intrinsic. The compiler may then contract none of them differently in one
// kernel than in another, which keeps the fused op equal to the separate ones.

#include <kjit/common/slots.cuh>
#include <kjit/rope/layout.cuh>
#include <kjit/rope/steps.cuh>

namespace kjit::kernels {

/// Gives ptxas 64 registers for the usual one piece per lane. Left to itself it aims at 32, and gets there by issuing
/// loads late.
template <class Layout>
constexpr int kRopeMinBlocks = Layout::kPieces == 1 ? 8 : 4;

/// A thread's share of the batch. Lane groups are numbered flat: a token's q heads, its k heads, then any v heads.
template <class Layout>
struct Task {
  __device__ explicit Task(const RopeParams& p) {
    constexpr u32 kGroupsPerBlock = kRopeBlock / Layout::kLanes;
    const u32 flat = blockIdx.x * kGroupsPerBlock + threadIdx.x / Layout::kLanes;
    lane = threadIdx.x % Layout::kLanes;
    token = p.per_token.quotient(flat);
    group = flat - token * p.groups;
    role = u32{group >= p.heads[kK].first_group} + u32{group >= p.heads[kV].first_group};
    exists = token < p.tokens;
  }

  /// One thread of each token.
  __device__ bool leads() const { return exists && (lane | group) == 0; }

  u32 lane;
  u32 token;
  u32 group;  ///< Within its token.
  u32 role;
  bool exists;  ///< The last block's spare lanes stay, to take part in the shuffles.
};

template <class T, class Layout, class Steps, HeadsEntry kEntry>
class HeadGroup {
  static constexpr bool kAligned = kEntry != HeadsEntry::kUnaligned;
  static constexpr bool kIsBatch = kEntry == HeadsEntry::kBatch;
  static constexpr int kRun = Layout::kRun;
  static constexpr int kPieces = Layout::kPieces;
  static constexpr bool kNormalizes = Steps::kNorm != Norm::none;
  /// SGLang's chains must each lie within a lane. Where this layout would split them, the head is also loaded in order.
  static constexpr bool kLoadsTwice = Steps::kSumsAsSglang && !Layout::kIsInOrder &&
                                      !(Layout::kIsInHalves && kSglangChain<Steps, Layout::kHeadDim> <= kRun);
  using Place = Layout::Place;

 public:
  using Pieces = Piece<T, kRun>[kPieces];

  /// Works out addresses, which needs no PDL wait.
  __device__ HeadGroup(const RopeParams& p, const Task<Layout>& task) : lane_(task.lane) {
    const Heads& heads = p.heads[task.role];
    first_ = (task.group - heads.first_group) * (kIsBatch ? p.group_heads : 1);
    count_ = !task.exists ? 0 : kIsBatch ? min(heads.count - first_, p.group_heads) : 1;
    stride_ = heads.head_stride;
    data_ = heads.data + task.token * heads.token_stride + first_ * stride_;
    weight_data_ = heads.weight;
  }

  __device__ u32 first() const { return first_; }

  /// A later wave has no wait to hide its first two heads behind, and loads them at once. For the rest this keeps more
  /// bytes in flight at no cost in registers.
  __device__ void prefetch(const RopeParams& p, bool with_weight) const {
    const u32 offset = lane_ * kWidestAccess;
    if (offset >= Layout::kHeadDim * sizeof(T)) return;
    if (kNormalizes && with_weight) prefetch_l2(weight_data_ + offset);
    if constexpr (kIsBatch) {
#pragma unroll 1
      for (u32 head = blockIdx.x < p.first_wave ? 0 : 2; head < count_; ++head)
        prefetch_l2(data_ + head * stride_ + offset);
    } else if (count_ > 0) {
      prefetch_l2(data_ + offset);
    }
  }

  /// Of the first head, and the weight.
  __device__ void load() {
    if (count_ > 0) load_next(data_);
    if constexpr (kNormalizes) load(weight_, weight_data_);
  }

  template <class Table>
  __device__ void load_angles(const char* row) {
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) {
      const Place place(lane_, piece);
      Piece<Table, kRun> angles;
      if (place.rotates()) place.template load_angles<kAligned>(angles, row);
#pragma unroll
      for (int index = 0; index < 2 * kRun; ++index) angles_[piece][index] = angles[index];
    }
  }

  /// Normalizes and rotates each head, or with `keep` leaves it as it is, and calls `finish(pieces, its address)`. The
  /// next head is on its way meanwhile. Every lane of the warp must call it.
  template <class Finish>
  __device__ void transform(const RopeParams& p, bool keep, const Finish& finish) {
    const bool all_keep = kIsBatch && __all_sync(kAllLanes, keep);
    u32 index = 0;
#pragma unroll 1
    do {
      Head head = next_;
      if (kIsBatch && index + 1 < count_) load_next(data_ + stride_);
      if (!all_keep) transform(head, p.eps, keep);
      if (index < count_) finish(head.pieces, data_);
      data_ += stride_;
    } while (kIsBatch && ++index < p.group_heads);
  }

  /// This lane's pieces of one head, of any element type.
  template <class Element>
  __device__ void store(const Piece<Element, kRun> (&pieces)[kPieces], char* head) const {
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) {
      if (const Place place(lane_, piece); place.exists()) place.template store<kAligned>(pieces[piece], head);
    }
  }

 private:
  struct Head {
    Pieces pieces;
    Piece<T, 4> in_order;
  };

  __device__ void load_next(const char* head) {
    load(next_.pieces, head);
    if constexpr (kLoadsTwice) {
      const char* neighbours = head + lane_ * kWidestAccess;
      next_.in_order.template load<kAligned ? kWidestAccess : sizeof(T)>(neighbours, neighbours + kWidestAccess / 2);
    }
  }

  __device__ void transform(Head& head, float eps, bool keep) const {
    const float scale = kNormalizes ? rsqrtf(__fmaf_rn(squares_of(head), 1.0F / Layout::kHeadDim, eps)) : 1.0F;
    if (keep) return;
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) {
      float values[2 * kRun];
      normalize(head.pieces[piece], weight_[piece], scale, values);
      if (Place(lane_, piece).rotates() || Layout::kPairs * 2 == Layout::kHeadDim) rotate(angles_[piece], values);
      head.pieces[piece] = Piece<T, kRun>::rounded(values);
    }
  }

  __device__ void load(Pieces& pieces, const char* head) const {
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) {
      if (const Place place(lane_, piece); place.exists()) place.template load<kAligned>(pieces[piece], head);
    }
  }

  __device__ static float squares_of(const Head& head) {
    if constexpr (kLoadsTwice) {
      return squares_as_sglang<Steps, Layout::kLanes, false>(head.in_order);
    } else if constexpr (Steps::kSumsAsSglang) {
      return squares_as_sglang<Steps, Layout::kLanes, Layout::kIsInHalves>(head.pieces[0]);
    } else {
      return squares_by_lane(head.pieces);
    }
  }

  __device__ static float squares_by_lane(const Pieces& pieces) {
    float sum = 0.0F;
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) {
#pragma unroll
      for (int index = 0; index < 2 * kRun; ++index) sum = __fmaf_rn(pieces[piece][index], pieces[piece][index], sum);
    }
#pragma unroll
    for (int distance = Layout::kLanes / 2; distance > 0; distance /= 2) {
      sum = __fadd_rn(sum, __shfl_xor_sync(kAllLanes, sum, distance));
    }
    return sum;
  }

  __device__ static void normalize(const Piece<T, kRun>& piece, const Piece<T, kRun>& weight, float scale,
                                   float (&values)[2 * kRun]) {
#pragma unroll
    for (int index = 0; index < 2 * kRun; ++index) {
      const float x = piece[index];
      const float gain = Steps::kNorm == Norm::gemma ? __fadd_rn(1.0F, weight[index]) : weight[index];
      values[index] = !kNormalizes         ? x
                      : Steps::kScalesGain ? __fmul_rn(x, __fmul_rn(scale, gain))
                                           : __fmul_rn(__fmul_rn(x, scale), gain);
    }
    if constexpr (Steps::kRoundsNorm) {
      const auto rounded = Piece<T, kRun>::rounded(values);
#pragma unroll
      for (int index = 0; index < 2 * kRun; ++index) values[index] = rounded[index];
    }
  }

  __device__ static void rotate(const float (&angles)[2 * kRun], float (&values)[2 * kRun]) {
    const auto add_products = [](float a, float b, float c, float d) {
      if (Steps::kProducts == Products::kFused) return __fmaf_rn(a, b, __fmul_rn(c, d));
      if (Steps::kProducts == Products::kRoundedToFloat) return __fadd_rn(__fmul_rn(a, b), __fmul_rn(c, d));
      return __fadd_rn(T(__fmul_rn(a, b)), T(__fmul_rn(c, d)));
    };
#pragma unroll
    for (int pair = 0; pair < kRun; ++pair) {
      const float a = values[Layout::first_of(pair)];
      const float b = values[Layout::second_of(pair)];
      const float cosine = angles[pair];
      const float sine = angles[kRun + pair];
      values[Layout::first_of(pair)] = add_products(a, cosine, -b, sine);
      values[Layout::second_of(pair)] = add_products(b, cosine, a, sine);
    }
  }

  u32 lane_;
  u32 first_;
  u32 count_;
  i64 stride_;
  char* data_;
  const char* weight_data_;
  Head next_;
  Pieces weight_;
  float angles_[kPieces][2 * kRun] = {};
};

__device__ inline bool has_row(const RopeParams& p, i64 position) {
  return static_cast<u64>(position) < static_cast<u64>(p.table_rows);
}

__device__ inline void position_assert_failed(const char* op) {
  device_assert_failed(op, "0 <= position < rows of cos_sin_cache");
}

}  // namespace kjit::kernels
