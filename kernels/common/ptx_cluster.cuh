#pragma once

// Thread-block clusters. Before sm_90, and in a launch without them, a block is a cluster of one.

#include <kjit/common/ptx.cuh>

namespace kjit {

#if __CUDA_ARCH__ >= 900
__device__ inline u32 cluster_rank() {
  u32 rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

__device__ inline u32 cluster_size() {
  u32 size;
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(size));
  return size;
}

/// The two halves of a barrier for every thread of the cluster that hasn't exited. It orders their memory accesses too.
__device__ inline void cluster_arrive() { asm volatile("barrier.cluster.arrive;" ::: "memory"); }

/// Orders only what a block writes to its own shared memory before what others read of it. That saves the full fence,
/// which waits for all traffic to global memory.
__device__ inline void cluster_arrive_shared() {
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
  asm volatile("fence.release.sync_restrict::shared::cta.cluster; barrier.cluster.arrive.relaxed;" ::: "memory");
#else
  cluster_arrive();
#endif
}

/// Orders nothing.
__device__ inline void cluster_arrive_relaxed() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }

__device__ inline void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

/// The same place in another block's shared memory. That block must have started, and must not have exited.
template <class T>
__device__ inline T* cluster_map(T* own_shared, u32 rank) {
  T* mapped;
  asm("mapa.u64 %0, %1, %2;" : "=l"(mapped) : "l"(own_shared), "r"(rank));
  return mapped;
}

/// A word that one block of a cluster writes while another watches it. They order nothing else.
__device__ inline void cluster_post(u64* shared, u64 value) {
  asm volatile("st.relaxed.cluster.u64 [%0], %1;" ::"l"(shared), "l"(value) : "memory");
}
__device__ inline u64 cluster_poll(const u64* shared) {
  u64 value;
  asm volatile("ld.relaxed.cluster.shared.u64 %0, [%1];" : "=l"(value) : "r"(shared_address(shared)) : "memory");
  return value;
}

/// A mailbox is a word of shared memory that counts the bytes which the cluster's blocks have sent to its block. It is
/// used in rounds. In each, one thread says how many bytes to expect, before or after they come, and any may await
/// them. A cluster barrier must separate opening it from the first send.
__device__ inline void open_mailbox(u64& mailbox) {
  asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.mbarrier_init.release.cluster;" ::"r"(shared_address(&mailbox))
               : "memory");
}

__device__ inline void expect_mail(u64& mailbox, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(&mailbox)), "r"(bytes)
               : "memory");
}

/// Rounds count from 0. The wait's scope is only the block: mail lands in its own shared memory, with no cache in
/// between, and the cluster's scope would add nothing but the emptying of L1.
__device__ inline void await_mail(u64& mailbox, u32 round) {
  u32 is_complete = 0;
  while (is_complete == 0) {
    asm volatile("{ .reg .pred done; mbarrier.try_wait.parity.shared.b64 done, [%1], %2; selp.u32 %0, 1, 0, done; }"
                 : "=r"(is_complete)
                 : "r"(shared_address(&mailbox)), "r"(round % 2)
                 : "memory");
  }
}

/// Stores 8 or 16 bytes in block `rank`, which must await them. The place and the mailbox are given as this block's
/// own.
template <int kSize>
__device__ inline void send_mail(u32 rank, void* place, const Bytes<kSize>& value, u64& mailbox) {
  const auto there = [rank](const void* own) {
    u32 address;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(own)), "r"(rank));
    return address;
  };
  const auto& w = value.words;
  if constexpr (kSize == 16) {
    asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(
                     there(place)),
                 "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]), "r"(there(&mailbox))
                 : "memory");
  } else {
    asm volatile(
        "st.async.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [%0], {%1, %2}, [%3];" ::"r"(there(place)),
        "r"(w[0]), "r"(w[1]), "r"(there(&mailbox))
        : "memory");
  }
}
#else
// A cluster of one sends no mail.
__device__ inline void open_mailbox(u64&) {}
__device__ inline void expect_mail(u64&, u32) {}
__device__ inline void await_mail(u64&, u32) {}
template <int kSize>
__device__ inline void send_mail(u32, void*, const Bytes<kSize>&, u64&) {}

__device__ inline void cluster_post(u64* shared, u64 value) { *shared = value; }
__device__ inline u64 cluster_poll(const u64* shared) { return *shared; }
__device__ inline u32 cluster_rank() { return 0; }
__device__ inline u32 cluster_size() { return 1; }
__device__ inline void cluster_arrive() {}
__device__ inline void cluster_arrive_shared() {}
__device__ inline void cluster_arrive_relaxed() {}
__device__ inline void cluster_wait() { __syncthreads(); }

template <class T>
__device__ inline T* cluster_map(T* own_shared, u32) {
  return own_shared;
}
#endif

__device__ inline void cluster_sync() {
  cluster_arrive();
  cluster_wait();
}

}  // namespace kjit
