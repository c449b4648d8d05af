/* Prewarms store_cache, asks whether it can be used and, if there is a GPU, stores three rows and checks them. */

#include <inttypes.h>
#include <kjit/kjit.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu.h"

enum { kTokens = 3, kSlots = 8, kWidth = 64 };

static void check(kjit_status status) {
  if (status == KJIT_OK) return;
  fprintf(stderr, "%s\n", kjit_last_error());
  exit(EXIT_FAILURE);
}

static void prewarm(kjit_runtime* runtime, int32_t arch) {
  const kjit_template* store_cache = NULL;
  kjit_spec* spec = NULL;
  check(kjit_builtin_template("store_cache", &store_cache));
  check(kjit_spec_create(store_cache, "row_bytes=256", &spec));
  check(kjit_prewarm(runtime, &spec, 1, &arch, arch != 0 ? 1 : 0, 0));
  kjit_spec_destroy(spec);
}

static kjit_tensor upload(const void* host, size_t bytes, kjit_dtype dtype, int32_t ndim, const int64_t* shape) {
  return (kjit_tensor){
      .data = gpu_upload(host, bytes), .device = {KJIT_DEVICE_CUDA, 0}, .ndim = ndim, .dtype = dtype, .shape = shape};
}

static bool store_and_verify(kjit_runtime* runtime) {
  static const int32_t slots[kTokens] = {5, 0, 2};
  static float rows[2][kTokens][kWidth], expected[2][kSlots][kWidth], caches[2][kSlots][kWidth];
  for (int kv = 0; kv < 2; ++kv) {
    for (int token = 0; token < kTokens; ++token) {
      for (int i = 0; i < kWidth; ++i) {
        rows[kv][token][i] = expected[kv][slots[token]][i] = (float)(1 + i + 100 * token + 1000 * kv);
      }
    }
  }

  const kjit_dtype fp32 = {KJIT_FLOAT, 32, 1};
  const int64_t batch_shape[] = {kTokens, kWidth}, cache_shape[] = {kSlots, kWidth};
  const kjit_tensor k = upload(rows[0], sizeof(rows[0]), fp32, 2, batch_shape);
  const kjit_tensor v = upload(rows[1], sizeof(rows[1]), fp32, 2, batch_shape);
  const kjit_tensor k_cache = upload(caches[0], sizeof(caches[0]), fp32, 2, cache_shape);
  const kjit_tensor v_cache = upload(caches[1], sizeof(caches[1]), fp32, 2, cache_shape);
  const kjit_tensor indices = upload(slots, sizeof(slots), (kjit_dtype){KJIT_INT, 32, 1}, 1, batch_shape);

  const kjit_store_cache_args args = {
      .struct_size = sizeof(args), .k = &k, .v = &v, .k_cache = &k_cache, .v_cache = &v_cache, .indices = &indices};
  check(kjit_store_cache(runtime, &args, NULL));

  gpu_download(caches[0], k_cache.data, sizeof(caches[0]));
  gpu_download(caches[1], v_cache.data, sizeof(caches[1]));
  return memcmp(caches, expected, sizeof(caches)) == 0;
}

int main(void) {
  kjit_runtime* runtime = NULL;
  check(kjit_runtime_create(NULL, &runtime));

  const bool has_gpu = gpu_open();
  const int32_t arch = has_gpu ? 0 : 90;
  prewarm(runtime, arch);
  for (int64_t row_bytes = 255; row_bytes <= 256; ++row_bytes) {
    const bool usable = kjit_can_use_store_cache(runtime, row_bytes, 0, arch) == KJIT_OK;
    printf("Rows of %" PRId64 " bytes: %s%s\n", row_bytes, usable ? "yes" : "no, ", usable ? "" : kjit_last_error());
  }

  kjit_stats stats = {.struct_size = sizeof(stats)};
  check(kjit_get_stats(runtime, &stats));
  printf("%" PRIu64 " compiled, %" PRIu64 " from the cache\n", stats.compiles, stats.disk_hits);

  const bool right = !has_gpu || store_and_verify(runtime);
  puts(!has_gpu ? "There is no GPU, so dispatch was skipped." : right ? "Dispatched and verified." : "Wrong result.");
  kjit_runtime_destroy(runtime);
  return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
