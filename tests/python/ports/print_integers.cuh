// Prints the extremes of each width by <cinttypes>' formats. Each line ends in a further argument, which a format of
// the wrong width would shift.

#include <cinttypes>
#include <cstdio>

#define PRINT_WIDTH(bits)                                                                        \
  printf("%" PRId##bits " %" PRIu##bits " %" PRIx##bits " %d\n", int##bits##_t(INT##bits##_MIN), \
         uint##bits##_t(UINT##bits##_MAX), uint##bits##_t(UINT##bits##_MAX), int(8 * sizeof(int##bits##_t)))

/// With nvcc, `offset` is a long and `count` a size_t.
__global__ void print_integers(int64_t offset, uint64_t count) {
  PRINT_WIDTH(8);
  PRINT_WIDTH(16);
  PRINT_WIDTH(32);
  PRINT_WIDTH(64);
  printf("%" PRId64 " %" PRId64 " %" PRIu64 " %" PRIu64 "\n", min(offset, 1L), max(1L, offset), min(sizeof(int), count),
         max(count, sizeof(int)));
}
