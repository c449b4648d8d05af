#pragma once

#include <kjit/rope/params.h>

#include <kjit/rope/piece.cuh>

namespace kjit::kernels {

/// How a head is dealt out to a group of lanes.
///
/// A lane holds both members of each of its rotary pairs, so rotating needs no shuffle, whatever the rope dim. The head
/// is cut into pieces of `kRun` pairs, and lane i takes pieces i, i + kLanes and so on. A NeoX piece is a run from each
/// half of the rotated part; any other piece is two adjacent runs. The usual shapes give a lane one piece of 16 bytes.
///
/// The layout is the same for every batch size and alignment, and so are the results, to the bit.
template <u32 kHeadDimension, u32 kRopeDimension, bool kIsNeox>
struct HeadLayout {
  static constexpr u32 kHeadDim = kHeadDimension;
  static constexpr u32 kPairs = kRopeDimension / 2;
  static constexpr int kRun = kPairs % 4 == 0 ? 4 : kPairs % 2 == 0 ? 2 : 1;
  static constexpr u32 kLanes = lanes_per_head(kHeadDim);
  static constexpr u32 kHeadPieces = kHeadDim / (2 * kRun);
  static constexpr int kPieces = (kHeadPieces + kLanes - 1) / kLanes;  ///< Of one lane.

  /// Whether each lane holds 8 neighbours, or else 4 from each half of the head.
  static constexpr bool kIsInOrder = kRun == 4 && !kIsNeox;
  static constexpr bool kIsInHalves = kRun == 4 && kIsNeox && kRopeDimension == kHeadDim;

  /// The members of a piece's pair.
  static constexpr int first_of(int pair) { return kIsNeox ? pair : 2 * pair; }
  static constexpr int second_of(int pair) { return kIsNeox ? kRun + pair : 2 * pair + 1; }

  /// One of a lane's pieces.
  class Place {
   public:
    __device__ Place(u32 lane, int piece) : index_(lane + piece * kLanes) {}

    __device__ bool exists() const { return kHeadPieces % kLanes == 0 || index_ < kHeadPieces; }
    __device__ bool rotates() const { return kRopeDimension == kHeadDim ? exists() : index_ * kRun + 1 <= kPairs; }

    template <bool kAligned, class T>
    __device__ void load(Piece<T, kRun>& piece, const char* head) const {
      const char* start = head + first() * sizeof(T);
      piece.template load<unit<T>(kAligned, !kIsNeox)>(start, start + distance() * sizeof(T));
    }

    template <bool kAligned, class T>
    __device__ void store(const Piece<T, kRun>& piece, char* head) const {
      char* start = head + first() * sizeof(T);
      piece.template store<unit<T>(kAligned, !kIsNeox)>(start, start + distance() * sizeof(T));
    }

    /// The piece's cosines, then its sines.
    template <bool kAligned, class T>
    __device__ void load_angles(Piece<T, kRun>& piece, const char* row) const {
      const char* cosines = row + index_ * kRun * sizeof(T);
      piece.template load<unit<T>(kAligned, false)>(cosines, cosines + kPairs * sizeof(T));
    }

   private:
    template <class T>
    static constexpr int unit(bool aligned, bool adjacent) {
      return static_cast<int>(sizeof(T)) * (!aligned ? 1 : adjacent ? 2 * kRun : kRun);
    }

    __device__ bool is_split() const { return kIsNeox && (kRopeDimension == kHeadDim || rotates()); }
    __device__ u32 first() const { return index_ * (is_split() ? kRun : 2 * kRun); }
    __device__ u32 distance() const { return is_split() ? kPairs : kRun; }

    u32 index_;
  };
};

}  // namespace kjit::kernels
