#pragma once

// Shared by host and device code. NVRTC has no <cstdint>.

namespace kjit {

using u8 = unsigned char;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned;
using i64 = long;
using u64 = unsigned long;

static_assert(sizeof(i64) == 8);

constexpr u32 kWarpSize = 32;
constexpr u32 kAllLanes = 0xFFFFFFFF;

}  // namespace kjit
