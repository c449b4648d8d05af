#pragma once

// The host's version of kernels/common/ptx_cluster.cuh.

#include <kjit/common/ptx.cuh>

namespace kjit {

inline u32 cluster_rank() { return emulator::block_rank(); }
inline u32 cluster_size() { return emulator::cluster_blocks(); }
inline void cluster_arrive() { emulator::arrive_in_cluster(); }
inline void cluster_arrive_shared() { cluster_arrive(); }
inline void cluster_arrive_relaxed() { cluster_arrive(); }
inline void cluster_wait(KJIT_WHERE) { emulator::wait_for_cluster(where); }

inline void cluster_sync(KJIT_WHERE) {
  cluster_arrive();
  cluster_wait(where);
}

template <class T>
T* cluster_map(T* own_shared, u32 rank) {
  return static_cast<T*>(emulator::shared_memory_of(own_shared, rank));
}

inline void cluster_post(u64* shared, u64 value) { *shared = value; }
inline u64 cluster_poll(const u64* shared) {
  emulator::yield_to_cluster();
  return *shared;
}

namespace emulator {

struct Mailbox {
  static Mailbox& in(u64& word) { return reinterpret_cast<Mailbox&>(word); }

  void add(int bytes) {
    awaited += bytes;
    if (!is_expecting || awaited != 0) return;
    is_expecting = false;
    ++round;
  }

  int awaited = 0;
  u16 round = 0;
  bool is_expecting = false;
};

}  // namespace emulator

inline void open_mailbox(u64& mailbox) { emulator::Mailbox::in(mailbox) = {}; }

inline void expect_mail(u64& mailbox, u32 bytes) {
  emulator::Mailbox::in(mailbox).is_expecting = true;
  emulator::Mailbox::in(mailbox).add(static_cast<int>(bytes));
}

inline void await_mail(u64& mailbox, u32 round) {
  while (emulator::Mailbox::in(mailbox).round % 2 == round % 2) emulator::yield_to_cluster();
}

template <int kSize>
void send_mail(u32 rank, void* place, const Bytes<kSize>& value, u64& mailbox) {
  *cluster_map(static_cast<Bytes<kSize>*>(place), rank) = value;
  emulator::Mailbox::in(*cluster_map(&mailbox, rank)).add(-kSize);
}

}  // namespace kjit
