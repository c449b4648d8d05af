#ifndef KJIT_KJIT_H
#define KJIT_KJIT_H

/* kjit's C ABI.
 *
 * Any function may be called from any thread. One that fails returns a status other than KJIT_OK, leaves the reason in
 * kjit_last_error(), and has launched nothing. Strings, arrays and tensors are borrowed for the length of a call.
 *
 * A struct that starts with `struct_size` may gain fields at its end. Set that to its sizeof and zero the rest, as
 * `{.struct_size = sizeof(args), ...}` does: a field that is added later defaults to zero. */

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size, cppcoreguidelines-*) */

#include <stddef.h>
#include <stdint.h>

#include "kjit/export.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum kjit_status {
  KJIT_OK = 0,
  KJIT_ERROR_INVALID_ARGUMENT = 1, /* A malformed declaration, setting, tensor or launch. */
  KJIT_ERROR_UNSUPPORTED = 2,      /* Well formed, but refused. */
  KJIT_ERROR_NOT_CACHED = 3,       /* A cache miss while compiling is off. */
  KJIT_ERROR_COMPILE = 4,          /* NVRTC rejected the source, crashed on it or ran past a limit. */
  KJIT_ERROR_TOOLCHAIN = 5,        /* NVRTC, the worker or the driver is missing, or they don't fit together. */
  KJIT_ERROR_DRIVER = 6,           /* A CUDA driver call failed. */
  KJIT_ERROR_IO = 7,               /* A fault of the system that may pass. */
  KJIT_ERROR_INTERNAL = 8,         /* Out of memory, or a bug in kjit. */
  KJIT_ERROR_CANCELLED = 9         /* kjit_config's `cancelled` ended a wait. */
} kjit_status;

/* Why this thread's latest failed call failed. Valid until its next one fails; never null. */
KJIT_C_API const char* kjit_last_error(void);

/* The library's version, such as "0.2.0". */
KJIT_C_API const char* kjit_version(void);

/* ---- Tensors and streams ---- */

/* The same type as cudaStream_t and CUstream. Null is the legacy default stream. */
typedef struct CUstream_st* kjit_stream;

/* The device of the calling thread's current context, or device 0 if it has none. */
enum { KJIT_CURRENT_DEVICE = -1 };

/* These numbers are DLPack's. */
enum { KJIT_DEVICE_CPU = 1, KJIT_DEVICE_CUDA = 2, KJIT_DEVICE_CUDA_HOST = 3, KJIT_DEVICE_CUDA_MANAGED = 13 };
enum {
  KJIT_INT = 0,
  KJIT_UINT = 1,
  KJIT_FLOAT = 2,
  KJIT_BFLOAT = 4,
  KJIT_BOOL = 6,
  KJIT_FLOAT8_E4M3FN = 10,
  KJIT_FLOAT8_E5M2 = 12,
  KJIT_FLOAT8_E8M0FNU = 14,
  KJIT_FLOAT4_E2M1FN = 17 /* With 4 bits and 2 lanes. Only typed ops tell these last two from uint8. */
};

typedef struct kjit_device {
  int32_t device_type;
  int32_t device_id;
} kjit_device;

/* A type of 1, 2, 4 or 8 bytes that kjit has no name for counts as the unsigned integer of its size. */
typedef struct kjit_dtype {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
} kjit_dtype;

/* Laid out as DLPack's DLTensor, so a pointer to one can be cast to this. */
typedef struct kjit_tensor {
  void* data;
  kjit_device device;
  int32_t ndim;
  kjit_dtype dtype;
  const int64_t* shape;
  const int64_t* strides; /* In elements. Null means dense and row-major. */
  uint64_t byte_offset;
} kjit_tensor;

/* ---- Runtimes ---- */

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
  /* Strings such as "KJIT_CACHE_DIR=/var/cache/kjit", then a null. They override the environment. */
  const char* const* settings;
  int32_t ignore_environment;
  /* Called on whichever thread logs, perhaps on several at once. Null writes to stderr. */
  void (*log)(void* context, kjit_log_level level, const char* message);
  void* log_context;
  /* May be null. Asked every 50 ms on a thread that waits for a build; other than 0 ends the compile and the call. */
  int32_t (*cancelled)(void* context);
  void* cancelled_context;
} kjit_config;

/* `config` may be null. This does not initialize CUDA. */
KJIT_C_API kjit_status kjit_runtime_create(const kjit_config* config, kjit_runtime** runtime);
/* No other call may be using it. Its modules stay loaded, because captured graphs may still use them. */
KJIT_C_API void kjit_runtime_destroy(kjit_runtime* runtime);

typedef struct kjit_stats {
  size_t struct_size;
  uint64_t memory_entries;
  uint64_t disk_hits;
  uint64_t compiles;
  uint64_t failures;
  uint64_t disk_nanoseconds;
  uint64_t compile_nanoseconds;
  uint64_t load_nanoseconds;
  uint64_t remote_hits;
  uint64_t remote_uploads;
  uint64_t remote_errors; /* Requests that failed or timed out, and entries that were refused. */
  uint64_t remote_nanoseconds;
} kjit_stats;

/* Set `struct_size` first. */
KJIT_C_API kjit_status kjit_get_stats(const kjit_runtime* runtime, kjit_stats* stats);

/* ---- Templates and their specializations ---- */

typedef struct kjit_template kjit_template;
typedef struct kjit_spec kjit_spec;

typedef enum kjit_param_kind {
  KJIT_PARAM_INTEGER = 0,
  KJIT_PARAM_BOOLEAN = 1,
  KJIT_PARAM_DTYPE = 2,
  KJIT_PARAM_CHOICE = 3,
  KJIT_PARAM_PDL = 4, /* The parameter "pdl", on by default from sm_90. It takes no other field. */
  KJIT_PARAM_FLOAT = 5
} kjit_param_kind;

/* Values are written as on the command line: "128", "true", "bf16". */
typedef struct kjit_param {
  size_t struct_size;
  const char* name;
  int32_t kind;
  const char* const* one_of; /* The allowed values, then a null. A choice must have them: names, types or LABEL=TYPE. */
  const char* default_value;
  int64_t multiple_of;
  int64_t least; /* An integer's range, unless both are 0. */
  int64_t most;
  const char* const* tunable; /* The candidates that tuning chooses among, then a null. */
} kjit_param;

/* Each list ends with a null, and may itself be null. `{name}` in an entry, define or option is a parameter's value. */
typedef struct kjit_declaration {
  size_t struct_size;
  const char* name;
  const char* file;   /* The template's file, or */
  const char* source; /* its text. */
  const char* const* entries;
  const kjit_param* const* params;
  const char* const* defines;
  const char* const* include_dirs;
  const char* const* options;
  int32_t min_arch;         /* Such as 90 for sm_90. */
  int32_t arch_specific;    /* Compile for sm_90a rather than sm_90, and likewise for later chips. */
  const char* const* rules; /* Each "CONDITION" or "CONDITION: SENTENCE", such as "{rope_dim} <= {head_dim}". */
  const char* dtypes;       /* "prelude" or "toolkit": whose types the small floats are. Null goes by the includes. */
  const char* const* tuned_by; /* The sizes of a call that choose among the tunable parameters' candidates. */
  int64_t family_specific;     /* Compile for sm_100f rather than sm_100, and likewise for later families. */
} kjit_declaration;

/* The template lives as long as the runtime. */
KJIT_C_API kjit_status kjit_add_template(kjit_runtime* runtime, const kjit_declaration* declaration,
                                         const kjit_template** added);
/* After an edit: the template's specs read its files again at their next use. */
KJIT_C_API kjit_status kjit_reload(kjit_runtime* runtime, const kjit_template* edited);
/* The template lives as long as the process. */
KJIT_C_API kjit_status kjit_builtin_template(const char* name, const kjit_template** found);

/* `values` is like "width=128 dtype=bf16", and may be null. The spec borrows its template. */
KJIT_C_API kjit_status kjit_spec_create(const kjit_template* of, const char* values, kjit_spec** spec);
KJIT_C_API void kjit_spec_destroy(kjit_spec* spec);

/* KJIT_OK for yes, and then no later call compiles. KJIT_ERROR_UNSUPPORTED for no, with the reason in
 * kjit_last_error(). `arch` is like 90 for sm_90; 0 means the current context's GPU, or else all local GPUs. */
KJIT_C_API kjit_status kjit_can_use(kjit_runtime* runtime, const kjit_spec* spec, int32_t arch);

/* Sets `ready` to 1 if a launch on `device` would now be a hit. Otherwise it sets 0, and builds and loads the spec in
 * the background. It never waits. A failure there is logged and tried again, and kjit_can_use tells the reason. */
KJIT_C_API kjit_status kjit_ready(kjit_runtime* runtime, const kjit_spec* spec, int32_t device, int32_t* ready);

/* Puts every spec for every arch in the disk cache, and does not initialize CUDA. No archs means the local GPUs, and 0
 * jobs the queue's width. If builds fail the rest are still made, and the status is KJIT_ERROR_COMPILE. */
KJIT_C_API kjit_status kjit_prewarm(kjit_runtime* runtime, kjit_spec* const* specs, size_t spec_count,
                                    const int32_t* archs, size_t arch_count, size_t jobs);

/* Builds in parallel, then loads. Loading waits for running kernels, so do it before serving starts. */
KJIT_C_API kjit_status kjit_preload(kjit_runtime* runtime, kjit_spec* const* specs, size_t spec_count, int32_t device);

/* ---- Launching a template of your own ---- */

typedef enum kjit_arg_kind {
  KJIT_ARG_POINTER = 0,
  KJIT_ARG_SIGNED = 1,
  KJIT_ARG_UNSIGNED = 2,
  KJIT_ARG_FLOAT = 3,
  KJIT_ARG_BOOL = 4,
  KJIT_ARG_STRUCT = 5,
  KJIT_ARG_TENSOR =
      6 /* Passes the data pointer, once the dtype and device have been checked. The host's must be pinned. */
} kjit_arg_kind;

/* Such as `{KJIT_ARG_FLOAT, sizeof(factor), &factor}`. */
typedef struct kjit_arg {
  int32_t kind;
  uint32_t size;
  const void* value;
} kjit_arg;

typedef struct kjit_launch_config {
  size_t struct_size;
  int64_t grid[3]; /* In each of the three, a y or z of 0 stands for 1. A grid whose x is 0 launches nothing. */
  int64_t block[3];
  int64_t cluster[3]; /* Zeros for none. */
  size_t shared_bytes;
  size_t entry; /* By its place in the declaration. */
  /* 1 makes all blocks resident at once. 0 is an error for a kernel that synchronizes its grid; -1 says that this
   * launch won't. */
  int64_t cooperative;
} kjit_launch_config;

/* Checks the arguments against the kernel's own signature, and launches on the device of the first tensor among them,
 * or else on the current device. */
KJIT_C_API kjit_status kjit_launch(kjit_runtime* runtime, const kjit_spec* spec, const kjit_launch_config* config,
                                   const kjit_arg* args, size_t arg_count, kjit_stream stream);

/* The occupancy at the config's block, cluster and shared memory. `resident_blocks` is the largest cooperative grid on
 * the stream. Either result may be null. */
KJIT_C_API kjit_status kjit_occupancy(kjit_runtime* runtime, const kjit_spec* spec, const kjit_launch_config* config,
                                      int32_t device, kjit_stream stream, int32_t* blocks_per_multiprocessor,
                                      int32_t* resident_blocks);

/* A spec's `__device__` or `__constant__` variable, by its name in C++. Either result may be null. */
KJIT_C_API kjit_status kjit_variable(kjit_runtime* runtime, const kjit_spec* spec, int32_t device, const char* name,
                                     void** address, size_t* size);
/* Copies from device or host memory in the stream's order. Host memory may be reused at once. */
KJIT_C_API kjit_status kjit_write_variable(kjit_runtime* runtime, const kjit_spec* spec, int32_t device,
                                           const char* name, size_t offset, const void* from, size_t bytes,
                                           kjit_stream stream);
/* Copies to host memory, and waits for the stream. */
KJIT_C_API kjit_status kjit_read_variable(kjit_runtime* runtime, const kjit_spec* spec, int32_t device,
                                          const char* name, size_t offset, void* to, size_t bytes, kjit_stream stream);

/* The lists follow the tensor's dimensions, outermost first. A kernel gives its coordinates the other way round. */
typedef struct kjit_tensor_map_options {
  size_t struct_size;
  int64_t box[4];       /* The tile that one copy moves: 1 to 256 elements each way. */
  int64_t steps[4];     /* Takes every n-th element, up to 8. 0 stands for 1. */
  int32_t swizzle;      /* In shared memory, in bytes: 0, 32, 64 or 128. */
  int32_t l2_promotion; /* How many bytes L2 fetches at a time: 0, 64, 128 or 256. */
  int64_t nan_fill;     /* What lies outside the tensor reads as NaN rather than 0. */
} kjit_tensor_map_options;

enum { KJIT_TENSOR_MAP_SIZE = 128 };

/* Writes a TMA descriptor, a CUtensorMap, to the KJIT_TENSOR_MAP_SIZE bytes at `map`. Pass it as a KJIT_ARG_STRUCT. */
KJIT_C_API kjit_status kjit_tensor_map(kjit_runtime* runtime, const kjit_tensor* tensor,
                                       const kjit_tensor_map_options* options, void* map);

/* ---- Typed ops ---- */

typedef struct kjit_op kjit_op;

/* The fields of kjit::OpDeclaration. Any but the signature, grid and block may be null. */
typedef struct kjit_op_declaration {
  size_t struct_size;
  const char* name;
  const char* signature; /* "x: {dtype}[rows, {width}] mut, factor: float" */
  const char* args;      /* "x, x.stride(0), factor" */
  const char* grid;
  const char* block;
  const char* cluster;
  const char* shared_bytes;
  const char* entry;
  const char* values;
  const char* require;
  int64_t cooperative; /* As in kjit_launch_config. */
} kjit_op_declaration;

/* Compiles nothing. The op borrows the runtime and the template. */
KJIT_C_API kjit_status kjit_op_create(kjit_runtime* runtime, const kjit_template* of,
                                      const kjit_op_declaration* declaration, kjit_op** op);
KJIT_C_API void kjit_op_destroy(kjit_op* op);

/* Takes the signature's inputs and then its outputs, and checks them all before it launches. Each is a tensor, a number
 * of any size or a bool. A choice or a dtype is a KJIT_ARG_POINTER whose `value` is its name, a string. An argument
 * whose `value` is null is left out. */
KJIT_C_API kjit_status kjit_op_call(const kjit_op* op, const kjit_arg* args, size_t arg_count, kjit_stream stream);

/* What the op's nth output must be for these inputs. `shape` has room for 4 sizes. */
KJIT_C_API kjit_status kjit_op_output(const kjit_op* op, const kjit_arg* inputs, size_t input_count, size_t index,
                                      kjit_dtype* dtype, int32_t* ndim, int64_t* shape);
/* What a call with these inputs runs. Free it with kjit_spec_destroy. */
KJIT_C_API kjit_status kjit_op_spec(const kjit_op* op, const kjit_arg* inputs, size_t input_count, kjit_spec** spec);
/* The template whose specs the op runs. An op that fills a struct has a copy of its own. */
KJIT_C_API kjit_status kjit_op_template(const kjit_op* op, const kjit_template** found);

typedef struct kjit_tune_options {
  size_t struct_size;
  double tolerance;     /* As in kjit::TuneOptions. 0 goes by the dtype. */
  int32_t again;        /* Tunes even where a winner is recorded, and replaces it. */
  int32_t progress_bar; /* On stderr, if that is a terminal. */
} kjit_tune_options;

/* Finds and records the fastest candidate for this call, and leaves its tensors as they were. `options` may be null.
 * `table` gets as much of the results' table as fits in `table_size` bytes, which may be 0. */
KJIT_C_API kjit_status kjit_op_tune(const kjit_op* op, const kjit_arg* args, size_t arg_count, kjit_stream stream,
                                    const kjit_tune_options* options, char* table, size_t table_size);

/* ---- Built-in ops, which kjit/ops.h declares ---- */

/* Which slots an op may write. Any other trips a device assert. An op takes null for the defaults. */
typedef struct kjit_slot_options {
  size_t struct_size;
  int64_t size_limit;          /* Slots lie below this; 0 stands for the caches' row count. */
  int64_t reserved_skip_index; /* With `skip_reserved`, rows aimed at this slot are padding and are not written. */
  int32_t skip_reserved;
  int32_t skip_negative; /* Rows aimed at negative slots are padding. */
} kjit_slot_options;

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size, cppcoreguidelines-*) */

#include "kjit/ops.h"

#endif
