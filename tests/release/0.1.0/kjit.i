#include <stddef.h>
#include <stdint.h>
typedef enum kjit_status {
  KJIT_OK = 0,
  KJIT_ERROR_INVALID_ARGUMENT = 1,
  KJIT_ERROR_UNSUPPORTED = 2,
  KJIT_ERROR_NOT_CACHED = 3,
  KJIT_ERROR_COMPILE = 4,
  KJIT_ERROR_TOOLCHAIN = 5,
  KJIT_ERROR_DRIVER = 6,
  KJIT_ERROR_IO = 7,
  KJIT_ERROR_INTERNAL = 8
} kjit_status;
__attribute__((visibility("default"))) const char* kjit_last_error(void);
__attribute__((visibility("default"))) const char* kjit_version(void);
typedef struct CUstream_st* kjit_stream;
enum { KJIT_CURRENT_DEVICE = -1 };
enum { KJIT_DEVICE_CPU = 1, KJIT_DEVICE_CUDA = 2, KJIT_DEVICE_CUDA_MANAGED = 13 };
enum {
  KJIT_INT = 0,
  KJIT_UINT = 1,
  KJIT_FLOAT = 2,
  KJIT_BFLOAT = 4,
  KJIT_BOOL = 6,
  KJIT_FLOAT8_E4M3FN = 10,
  KJIT_FLOAT8_E5M2 = 12
};
typedef struct kjit_device {
  int32_t device_type;
  int32_t device_id;
} kjit_device;
typedef struct kjit_dtype {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
} kjit_dtype;
typedef struct kjit_tensor {
  void* data;
  kjit_device device;
  int32_t ndim;
  kjit_dtype dtype;
  const int64_t* shape;
  const int64_t* strides;
  uint64_t byte_offset;
} kjit_tensor;
typedef struct kjit_runtime kjit_runtime;
typedef enum kjit_log_level {
  KJIT_LOG_TRACE = 0,
  KJIT_LOG_DEBUG = 1,
  KJIT_LOG_INFO = 2,
  KJIT_LOG_WARN = 3,
  KJIT_LOG_ERROR = 4,
  KJIT_LOG_CRITICAL = 5
} kjit_log_level;
typedef struct kjit_config {
  size_t struct_size;
  const char* const* settings;
  int32_t ignore_environment;
  void (*log)(void* context, kjit_log_level level, const char* message);
  void* log_context;
} kjit_config;
__attribute__((visibility("default"))) kjit_status kjit_runtime_create(const kjit_config* config, kjit_runtime** runtime);
__attribute__((visibility("default"))) void kjit_runtime_destroy(kjit_runtime* runtime);
typedef struct kjit_stats {
  size_t struct_size;
  uint64_t memory_entries;
  uint64_t disk_hits;
  uint64_t compiles;
  uint64_t failures;
  uint64_t disk_nanoseconds;
  uint64_t compile_nanoseconds;
  uint64_t load_nanoseconds;
} kjit_stats;
__attribute__((visibility("default"))) kjit_status kjit_get_stats(const kjit_runtime* runtime, kjit_stats* stats);
typedef struct kjit_template kjit_template;
typedef struct kjit_spec kjit_spec;
typedef enum kjit_param_kind {
  KJIT_PARAM_INTEGER = 0,
  KJIT_PARAM_BOOLEAN = 1,
  KJIT_PARAM_DTYPE = 2,
  KJIT_PARAM_CHOICE = 3,
  KJIT_PARAM_PDL = 4
} kjit_param_kind;
typedef struct kjit_param {
  size_t struct_size;
  const char* name;
  int32_t kind;
  const char* const* one_of;
  const char* default_value;
  int64_t multiple_of;
  int64_t least;
  int64_t most;
} kjit_param;
typedef struct kjit_declaration {
  size_t struct_size;
  const char* name;
  const char* file;
  const char* source;
  const char* const* entries;
  const kjit_param* const* params;
  const char* const* defines;
  const char* const* include_dirs;
  const char* const* options;
  int32_t min_arch;
  int32_t arch_specific;
} kjit_declaration;
__attribute__((visibility("default"))) kjit_status kjit_add_template(kjit_runtime* runtime, const kjit_declaration* declaration,
                                       const kjit_template** added);
__attribute__((visibility("default"))) kjit_status kjit_builtin_template(const char* name, const kjit_template** found);
__attribute__((visibility("default"))) kjit_status kjit_spec_create(const kjit_template* of, const char* values, kjit_spec** spec);
__attribute__((visibility("default"))) void kjit_spec_destroy(kjit_spec* spec);
__attribute__((visibility("default"))) kjit_status kjit_can_use(kjit_runtime* runtime, const kjit_spec* spec, int32_t arch);
__attribute__((visibility("default"))) kjit_status kjit_prewarm(kjit_runtime* runtime, kjit_spec* const* specs, size_t spec_count,
                                  const int32_t* archs, size_t arch_count, size_t jobs);
__attribute__((visibility("default"))) kjit_status kjit_preload(kjit_runtime* runtime, kjit_spec* const* specs, size_t spec_count, int32_t device);
typedef enum kjit_arg_kind {
  KJIT_ARG_POINTER = 0,
  KJIT_ARG_SIGNED = 1,
  KJIT_ARG_UNSIGNED = 2,
  KJIT_ARG_FLOAT = 3,
  KJIT_ARG_BOOL = 4,
  KJIT_ARG_STRUCT = 5,
  KJIT_ARG_TENSOR = 6
} kjit_arg_kind;
typedef struct kjit_arg {
  int32_t kind;
  uint32_t size;
  const void* value;
} kjit_arg;
typedef struct kjit_launch_config {
  size_t struct_size;
  int64_t grid[3];
  int64_t block[3];
  int64_t cluster[3];
  size_t shared_bytes;
  size_t entry;
} kjit_launch_config;
__attribute__((visibility("default"))) kjit_status kjit_launch(kjit_runtime* runtime, const kjit_spec* spec, const kjit_launch_config* config,
                                 const kjit_arg* args, size_t arg_count, kjit_stream stream);
typedef struct kjit_slot_options {
  size_t struct_size;
  int64_t size_limit;
  int64_t reserved_skip_index;
  int32_t skip_reserved;
  int32_t skip_negative;
} kjit_slot_options;
typedef struct kjit_store_cache_args {
  size_t struct_size;
  const kjit_tensor* k;
  const kjit_tensor* v;
  const kjit_tensor* k_cache;
  const kjit_tensor* v_cache;
  const kjit_tensor* indices;
  const kjit_slot_options* slots;
  int64_t row_bytes;
  int64_t v_row_bytes;
  int64_t num_split;
} kjit_store_cache_args;
__attribute__((visibility("default"))) kjit_status kjit_store_cache(kjit_runtime* runtime, const kjit_store_cache_args* args, kjit_stream stream);
__attribute__((visibility("default"))) kjit_status kjit_can_use_store_cache(kjit_runtime* runtime, int64_t row_bytes, int64_t v_row_bytes,
                                              int32_t arch);
typedef struct kjit_store_kv_index_args {
  size_t struct_size;
  const kjit_tensor* k;
  const kjit_tensor* v;
  const kjit_tensor* k_cache;
  const kjit_tensor* v_cache;
  const kjit_tensor* idx_k;
  const kjit_tensor* idx_k_cache;
  const kjit_tensor* idx_v;
  const kjit_tensor* idx_v_cache;
  const kjit_tensor* indices;
  const kjit_slot_options* slots;
  int64_t num_kv_heads;
  int64_t head_bytes;
} kjit_store_kv_index_args;
__attribute__((visibility("default"))) kjit_status kjit_store_kv_index(kjit_runtime* runtime, const kjit_store_kv_index_args* args,
                                         kjit_stream stream);
typedef struct kjit_qknorm_rope_args {
  size_t struct_size;
  const kjit_tensor* q;
  const kjit_tensor* k;
  const kjit_tensor* q_weight;
  const kjit_tensor* k_weight;
  const kjit_tensor* cos_sin_cache;
  const kjit_tensor* positions;
  int64_t head_dim;
  int64_t rope_dim;
  float eps;
  int32_t is_neox;
  int32_t round_norm_before_rope;
} kjit_qknorm_rope_args;
__attribute__((visibility("default"))) kjit_status kjit_qknorm_rope(kjit_runtime* runtime, const kjit_qknorm_rope_args* args, kjit_stream stream);
typedef struct kjit_qknorm_rope_store_args {
  size_t struct_size;
  const kjit_tensor* q;
  const kjit_tensor* k;
  const kjit_tensor* v;
  const kjit_tensor* q_weight;
  const kjit_tensor* k_weight;
  const kjit_tensor* cos_sin_cache;
  const kjit_tensor* positions;
  const kjit_tensor* k_cache;
  const kjit_tensor* v_cache;
  const kjit_tensor* indices;
  const kjit_slot_options* slots;
  const char* norm;
  const char* kv_dtype;
  const kjit_tensor* k_scale_tensor;
  const kjit_tensor* v_scale_tensor;
  float k_scale;
  float v_scale;
  int64_t head_dim;
  int64_t rope_dim;
  float eps;
  int32_t is_neox;
} kjit_qknorm_rope_store_args;
__attribute__((visibility("default"))) kjit_status kjit_qknorm_rope_store(kjit_runtime* runtime, const kjit_qknorm_rope_store_args* args,
                                            kjit_stream stream);
typedef struct kjit_topk_args {
  size_t struct_size;
  const kjit_tensor* scores;
  const kjit_tensor* seq_lens;
  const kjit_tensor* page_tables;
  const kjit_tensor* out_page_indices;
  const kjit_tensor* out_raw_indices;
  int64_t page_size;
  int64_t sorted;
} kjit_topk_args;
__attribute__((visibility("default"))) kjit_status kjit_topk_v1(kjit_runtime* runtime, const kjit_topk_args* args, kjit_stream stream);
__attribute__((visibility("default"))) kjit_status kjit_topk_v2(kjit_runtime* runtime, const kjit_topk_args* args, const kjit_tensor* plan,
                                  kjit_stream stream);
__attribute__((visibility("default"))) kjit_status kjit_plan_topk_v2(kjit_runtime* runtime, const kjit_tensor* seq_lens, const kjit_tensor* plan,
                                       int64_t static_threshold, kjit_stream stream);
__attribute__((visibility("default"))) kjit_status kjit_can_use_topk(kjit_runtime* runtime, int64_t topk, int64_t version, int32_t arch);
