/* Calls all of the first release's C ABI, on the stand-in for libcuda, and checks what reaches the kernels.
 * It is compiled against each released kjit.h, so it may use nothing that was added later. */

#define _GNU_SOURCE
#include <kjit/kjit.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/fake_cuda/fake_cuda.h"

static void require(int holds, int line) {
  if (holds) return;
  fprintf(stderr, "line %d failed; the last error is: %s\n", line, kjit_last_error());
  exit(EXIT_FAILURE);
}
#define REQUIRE(condition) require(condition, __LINE__)
#define CALL(call) REQUIRE((call) == KJIT_OK)

/* A copy of a struct that ends where readable memory does, with its tail padding as dirty as a caller may leave it. */
static void* at_edge(const void* value, size_t used, size_t size) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  char* pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
  memset(pages, 0xa5, page);
  return memcpy(pages + page - size, value, used);
}
#define MAKE(type, last_field, ...)                                  \
  ((type*)at_edge(&(type){.struct_size = sizeof(type), __VA_ARGS__}, \
                  offsetof(type, last_field) + sizeof(((type*)0)->last_field), sizeof(type)))

/* The stand-in never reads a tensor, so its memory is only an address. The shape ends with a 0. */
static const kjit_tensor* tensor(kjit_dtype dtype, const int64_t* shape) {
  static uintptr_t next = 0x700000000000;
  kjit_tensor made = {
      .data = (void*)(next += 1 << 20), .device = {KJIT_DEVICE_CUDA, 0}, .dtype = dtype, .shape = shape};
  while (shape[made.ndim] != 0) ++made.ndim;
  return at_edge(&made, sizeof(made), sizeof(made));
}
#define TENSOR(code, bits, ...) tensor((kjit_dtype){code, bits, 1}, (const int64_t[]){__VA_ARGS__, 0})
#define BF16(...) TENSOR(KJIT_BFLOAT, 16, __VA_ARGS__)
#define FP32(...) TENSOR(KJIT_FLOAT, 32, __VA_ARGS__)
#define INT32(...) TENSOR(KJIT_INT, 32, __VA_ARGS__)

/* Whether the last launch's arguments hold these bytes. */
static int passed(const void* value, size_t size) {
  const struct FakeCudaLaunch* launch = fake_cuda_launch(-1);
  return launch != NULL && memmem(launch->arguments, launch->argument_bytes, value, size) != NULL;
}
#define PASSED(value) passed(&(value), sizeof(value))

static void stores(kjit_runtime* runtime) {
  const kjit_slot_options* slots = MAKE(kjit_slot_options, skip_negative, .size_limit = 77);
  const kjit_store_cache_args* store =
      MAKE(kjit_store_cache_args, num_split, .k = BF16(3, 128), .v = BF16(3, 128), .k_cache = BF16(99, 128),
           .v_cache = BF16(99, 128), .indices = INT32(3), .slots = slots);
  CALL(kjit_can_use_store_cache(runtime, 256, 0, 90));
  CALL(kjit_store_cache(runtime, store, (kjit_stream)0x5000));
  REQUIRE(PASSED(store->v_cache->data) && PASSED(store->indices->data) && PASSED(slots->size_limit));
  REQUIRE(fake_cuda_launch(-1)->stream == (void*)0x5000);

  const kjit_store_kv_index_args* index =
      MAKE(kjit_store_kv_index_args, head_bytes, .k = store->k, .v = store->v, .k_cache = store->k_cache,
           .v_cache = store->v_cache, .idx_k = BF16(3, 64), .idx_k_cache = BF16(99, 64), .indices = store->indices,
           .slots = slots, .num_kv_heads = 2, .head_bytes = 128);
  CALL(kjit_store_kv_index(runtime, index, NULL));
  REQUIRE(PASSED(index->idx_k_cache->data) && PASSED(slots->size_limit));
}

static void ropes(kjit_runtime* runtime) {
  const kjit_qknorm_rope_args* rope = MAKE(kjit_qknorm_rope_args, round_norm_before_rope, .q = BF16(3, 4, 64),
                                           .k = BF16(3, 2, 64), .q_weight = BF16(64), .k_weight = BF16(64),
                                           .cos_sin_cache = FP32(16, 32), .positions = INT32(3), .is_neox = 1);
  const float default_eps = 1e-6F;
  CALL(kjit_qknorm_rope(runtime, rope, NULL));
  REQUIRE(PASSED(rope->k_weight->data) && PASSED(rope->positions->data) && PASSED(default_eps));

  const kjit_qknorm_rope_store_args* fused =
      MAKE(kjit_qknorm_rope_store_args, is_neox, .q = rope->q, .k = rope->k, .v = BF16(3, 2, 64),
           .q_weight = rope->q_weight, .k_weight = rope->k_weight, .cos_sin_cache = rope->cos_sin_cache,
           .positions = rope->positions, .k_cache = TENSOR(KJIT_FLOAT8_E4M3FN, 8, 9, 128),
           .v_cache = TENSOR(KJIT_FLOAT8_E4M3FN, 8, 9, 128), .indices = INT32(3), .norm = "gemma",
           .kv_dtype = "fp8_e4m3", .k_scale_tensor = FP32(1), .eps = 0.375F, .is_neox = 1);
  CALL(kjit_qknorm_rope_store(runtime, fused, NULL));
  REQUIRE(PASSED(fused->v_cache->data) && PASSED(fused->k_scale_tensor->data) && PASSED(fused->eps));
}

static void topks(kjit_runtime* runtime) {
  const kjit_topk_args* topk =
      MAKE(kjit_topk_args, sorted, .scores = FP32(3, 1024), .seq_lens = INT32(3), .page_tables = INT32(3, 16),
           .out_page_indices = INT32(3, 512), .out_raw_indices = INT32(3, 512), .page_size = 64);
  const kjit_tensor* plan = INT32(4, 2);
  CALL(kjit_can_use_topk(runtime, 512, 1, 0));
  CALL(kjit_topk_v1(runtime, topk, NULL));
  REQUIRE(PASSED(topk->scores->data) && PASSED(topk->out_raw_indices->data));
  CALL(kjit_plan_topk_v2(runtime, topk->seq_lens, plan, 0, NULL));
  REQUIRE(PASSED(plan->data));
  CALL(kjit_topk_v2(runtime, topk, plan, NULL));
  REQUIRE(PASSED(topk->page_tables->data) && PASSED(topk->out_page_indices->data));
}

static void own_template(kjit_runtime* runtime) {
  const kjit_param* params[] = {MAKE(kjit_param, most, .name = "value", .least = 1, .most = 9), NULL};
  const kjit_declaration* declaration =
      MAKE(kjit_declaration, arch_specific, .name = "fill", .entries = (const char*[]){"fill<{value}>", NULL},
           .source = "template <int kValue> __global__ void fill(float* out, float by) { *out = kValue * by; }",
           .params = params);
  const kjit_template* fill = NULL;
  kjit_spec *spec = NULL, *refused = NULL;
  CALL(kjit_add_template(runtime, declaration, &fill));
  CALL(kjit_spec_create(fill, "value=10", &refused));
  REQUIRE(kjit_can_use(runtime, refused, 90) == KJIT_ERROR_UNSUPPORTED && strstr(kjit_last_error(), "value=10"));
  CALL(kjit_spec_create(fill, "value=7", &spec));
  CALL(kjit_prewarm(runtime, &spec, 1, (const int32_t[]){90}, 1, 0));
  CALL(kjit_preload(runtime, &spec, 1, KJIT_CURRENT_DEVICE));

  const kjit_tensor* out = FP32(1);
  const float by = 0.375F;
  const kjit_arg args[] = {{KJIT_ARG_TENSOR, sizeof(*out), out}, {KJIT_ARG_FLOAT, sizeof(by), &by}};
  CALL(kjit_launch(runtime, spec, MAKE(kjit_launch_config, entry, .grid = {5, 2}, .block = {64}), args, 2, NULL));
  REQUIRE(PASSED(out->data) && PASSED(by) && strcmp(fake_cuda_launch(-1)->symbol, "_Z4fillILi7EEvPff") == 0);
  REQUIRE(fake_cuda_launch(-1)->grid[1] == 2 && fake_cuda_launch(-1)->block[0] == 64);
  kjit_spec_destroy(spec);
  kjit_spec_destroy(refused);
}

int main(void) {
  kjit_runtime* runtime = NULL;
  const kjit_template* builtin = NULL;
  REQUIRE(kjit_version()[0] != '\0');
  CALL(kjit_runtime_create(MAKE(kjit_config, log_context, .settings = (const char*[]){"KJIT_PDL=0", NULL}), &runtime));
  CALL(kjit_builtin_template("store_cache", &builtin));
  stores(runtime);
  REQUIRE(!fake_cuda_launch(-1)->pdl);
  ropes(runtime);
  topks(runtime);
  own_template(runtime);

  kjit_stats* stats = MAKE(kjit_stats, load_nanoseconds, .failures = 99);
  CALL(kjit_get_stats(runtime, stats));
  REQUIRE(stats->compiles >= 7 && stats->failures == 0);
  kjit_runtime_destroy(runtime);
  printf("%d launches\n", fake_cuda_launch_count());
}
