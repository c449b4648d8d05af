#pragma once

// The phases of QK-norm and RoPE, for one lane of a group that takes up to `kHeads` heads of one token.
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
  __device__ Task(const RopeParams& p, u32 v_groups) {
    constexpr u32 kGroupsPerBlock = kRopeBlock / Layout::kLanes;
    const u32 flat = blockIdx.x * kGroupsPerBlock + threadIdx.x / Layout::kLanes;
    const u32 groups_per_token = p.q.groups + p.k.groups + v_groups;
    lane = threadIdx.x % Layout::kLanes;
    token = p.per_token.quotient(flat);
    group = flat - token * groups_per_token;
    is_q = group < p.q.groups;
    is_v = v_groups > 0 && group >= p.q.groups + p.k.groups;
    group -= is_q ? 0 : is_v ? p.q.groups + p.k.groups : p.q.groups;
    exists = token < p.tokens;
  }

  u32 lane;
  u32 token;
  u32 group;  ///< Within its tensor.
  bool is_q;
  bool is_v;
  bool exists;  ///< The last block's spare lanes stay, to take part in the shuffles.
};

template <class T, class Layout, class Steps, int kHeads, bool kAligned>
class HeadGroup {
  static constexpr int kRun = Layout::kRun;
  static constexpr int kPieces = Layout::kPieces;
  static constexpr bool kNormalizes = Steps::kNorm != Norm::none;
  /// SGLang's chains must each lie within a lane. Where this layout would split them, the head is also loaded in order.
  static constexpr bool kLoadsTwice = Steps::kSumsAsSglang && !Layout::kIsInOrder &&
                                      !(Layout::kIsInHalves && kSglangChain<Steps, Layout::kHeadDim> <= kRun);
  using Place = Layout::Place;

 public:
  using Head = Piece<T, kRun>[kPieces];

  /// Works out addresses, which needs no PDL wait.
  __device__ HeadGroup(const Task<Layout>& task, const Heads& heads)
      : lane_(task.lane),
        first_(task.group * kHeads),
        count_(task.exists ? heads.count - first_ : 0),
        stride_(heads.head_stride),
        data_(heads.data + task.token * heads.token_stride + first_ * stride_) {}

  __device__ bool has(int head) const { return static_cast<u32>(head) < count_; }
  __device__ u32 number(int head) const { return first_ + head; }
  __device__ const Head& operator[](int head) const { return heads_[head]; }

  /// In a server a small batch finds the weight cold. A large one shares it.
  __device__ void prefetch(const char* weight) const {
    const u32 offset = lane_ * kWidestAccess;
    if (offset >= Layout::kHeadDim * sizeof(T)) return;
    if (kNormalizes && kHeads == 1) prefetch_l2(weight + offset);
#pragma unroll
    for (int head = 0; head < kHeads; ++head) {
      if (has(head)) prefetch_l2(data_ + head * stride_ + offset);
    }
  }

  __device__ void load(const char* weight) {
#pragma unroll
    for (int head = 0; head < kHeads; ++head) {
      if (!has(head)) continue;
      load(heads_[head], data_ + head * stride_);
      if constexpr (kLoadsTwice) {
        const char* neighbours = data_ + head * stride_ + lane_ * kWidestAccess;
        in_order_[head].template load<kAligned ? kWidestAccess : sizeof(T)>(neighbours, neighbours + kWidestAccess / 2);
      }
    }
    if constexpr (kNormalizes) load(weight_, weight);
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

  /// Normalizes and rotates the heads, or with `keep` leaves them as they are. Every lane of the warp must call it.
  __device__ void transform(float eps, bool keep = false) {
    // Keeps ptxas from putting the norm ahead of the loads of the angles, whose latency it is there to fill.
    __syncwarp();
    float scales[kHeads];
#pragma unroll
    for (int head = 0; head < kHeads; ++head)
      scales[head] = kNormalizes ? rsqrtf(__fmaf_rn(squares_of(head), 1.0F / Layout::kHeadDim, eps)) : 1.0F;
    if (keep) return;
#pragma unroll
    for (int head = 0; head < kHeads; ++head) {
#pragma unroll
      for (int piece = 0; piece < kPieces; ++piece) {
        float values[2 * kRun];
        normalize(heads_[head][piece], weight_[piece], scales[head], values);
        if (Place(lane_, piece).rotates() || Layout::kPairs * 2 == Layout::kHeadDim) rotate(angles_[piece], values);
        heads_[head][piece] = Piece<T, kRun>::rounded(values);
      }
    }
  }

  __device__ void store_in_place() const {
#pragma unroll
    for (int head = 0; head < kHeads; ++head) {
      if (has(head)) store(heads_[head], data_ + head * stride_);
    }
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
  __device__ void load(Head& pieces, const char* head) const {
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) {
      if (const Place place(lane_, piece); place.exists()) place.template load<kAligned>(pieces[piece], head);
    }
  }

  __device__ float squares_of(int head) const {
    if constexpr (kLoadsTwice) {
      return squares_as_sglang<Steps, Layout::kLanes, false>(in_order_[head]);
    } else if constexpr (Steps::kSumsAsSglang) {
      return squares_as_sglang<Steps, Layout::kLanes, Layout::kIsInHalves>(heads_[head][0]);
    } else {
      return squares_by_lane(heads_[head]);
    }
  }

  __device__ static float squares_by_lane(const Head& pieces) {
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
  Head heads_[kHeads];
  Piece<T, 4> in_order_[kHeads];
  Head weight_;
  float angles_[kPieces][2 * kRun] = {};
};

__device__ inline bool has_row(const RopeParams& p, i64 position) {
  return static_cast<u64>(position) < static_cast<u64>(p.table_rows);
}

__device__ inline void position_assert_failed(const char* op) {
  device_assert_failed(op, "0 <= position < rows of cos_sin_cache");
}

}  // namespace kjit::kernels
