/* Lamina's runtime for C99: loads a compiled program (.lam) and runs it. See docs/c.md.
 *
 * Errors. A function that can fail returns a status, and lamina_last_error then names the cause.
 *
 * Threads. A program may be used by any number of threads at once. An instance or a registry is for
 * one thread at a time, except that lamina_instance_cancel may be called from anywhere.
 *
 * Later releases add members to the structures that start with `struct_size`. Set it to the
 * structure's sizeof and all else to zero, also where Lamina fills the structure in:
 *
 *   lamina_sizes sizes = {.struct_size = sizeof sizes};
 */
#ifndef LAMINA_C_API_H
#define LAMINA_C_API_H

/* NOLINTBEGIN: this is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LAMINA_API __attribute__((visibility("default")))

#define LAMINA_MAX_RANK 10
#define LAMINA_ALIGNMENT 64    /* Of an instance's memory, and of a program used in place. */
#define LAMINA_MAX_OPERANDS 16 /* Inputs, and outputs, of an operator of your own. */

typedef enum lamina_status {
  LAMINA_OK = 0,
  LAMINA_INVALID = 1,       /* The call is wrong, or the program or the data break a rule. */
  LAMINA_UNSUPPORTED = 2,   /* The program is valid, but this runtime lacks something for it. */
  LAMINA_OVER_LIMIT = 3,    /* Memory ran out, or a budget or a documented limit is exceeded. */
  LAMINA_DEVICE_FAILED = 4, /* The GPU or the system failed. */
  LAMINA_CANCELLED = 5
} lamina_status;

/* ONNX's type codes. */
typedef int32_t lamina_dtype;
enum {
  LAMINA_FLOAT32 = 1,
  LAMINA_UINT8 = 2,
  LAMINA_INT8 = 3,
  LAMINA_UINT16 = 4,
  LAMINA_INT16 = 5,
  LAMINA_INT32 = 6,
  LAMINA_INT64 = 7,
  LAMINA_BOOL = 9, /* A byte that is 0 or 1. */
  LAMINA_FLOAT16 = 10,
  LAMINA_FLOAT64 = 11,
  LAMINA_UINT32 = 12,
  LAMINA_UINT64 = 13,
  LAMINA_BFLOAT16 = 16
};

/* A dense, row-major array. */
typedef struct lamina_tensor {
  lamina_dtype dtype;
  int32_t rank;
  int64_t dims[LAMINA_MAX_RANK];
  void* data;
  size_t size_bytes;
} lamina_tensor;

typedef struct lamina_program lamina_program;   /* A verified model, with its weights. */
typedef struct lamina_instance lamina_instance; /* The memory and state to run one with. */
typedef struct lamina_registry lamina_registry; /* Operators of your own. */
typedef struct lamina_call lamina_call;         /* One node of such an operator. */

LAMINA_API const char* lamina_version(void);
/* The message of this thread's latest failure. It lasts until the next one. */
LAMINA_API const char* lamina_last_error(void);

/* Programs */

/* Maps the file, which must not be changed in place while it is in use. `registry` may be NULL. */
LAMINA_API lamina_status lamina_program_load_file(const char* path, const lamina_registry* registry,
                                                  lamina_program** program);
/* The bytes must outlive the program and its instances. They are used in place if they are aligned
 * to LAMINA_ALIGNMENT, and are otherwise copied. */
LAMINA_API lamina_status lamina_program_load_bytes(const void* bytes, size_t size_bytes,
                                                   const lamina_registry* registry,
                                                   lamina_program** program);
/* Its instances keep working. Like the other two of its kind, it accepts NULL. */
LAMINA_API void lamina_program_destroy(lamina_program* program);

typedef struct lamina_info {
  size_t struct_size;
  const char* name; /* It lasts as long as the program, as do the names of ports. */
  size_t input_count;
  size_t output_count;
  int64_t context;    /* The most tokens that a decoder holds; 0 for any other program. */
  int64_t vocabulary; /* The number of a decoder's logits. */
} lamina_info;

LAMINA_API lamina_status lamina_program_info(const lamina_program* program, lamina_info* info);

/* An input or output. -1 stands for what only a run shows, or has no limit. */
typedef struct lamina_port {
  size_t struct_size;
  const char* name;
  lamina_dtype dtype;
  int32_t rank;
  int64_t dims[LAMINA_MAX_RANK];
  int64_t min_dims[LAMINA_MAX_RANK]; /* The range that it was compiled for. */
  int64_t max_dims[LAMINA_MAX_RANK];
  int64_t max_bytes;
  int32_t is_state;    /* It is carried from run to run, and needs no buffer. */
  int32_t has_default; /* The input need not be set. */
} lamina_port;

LAMINA_API lamina_status lamina_program_input(const lamina_program* program, size_t index,
                                              lamina_port* port);
LAMINA_API lamina_status lamina_program_output(const lamina_program* program, size_t index,
                                               lamina_port* port);
LAMINA_API lamina_status lamina_program_find_input(const lamina_program* program, const char* name,
                                                   size_t* index);
LAMINA_API lamina_status lamina_program_find_output(const lamina_program* program, const char* name,
                                                    size_t* index);

typedef struct lamina_sizes {
  size_t struct_size;
  size_t memory_bytes; /* For lamina_options: the arena, the state and the VM's outputs. */
  int32_t is_planned;  /* If 0, some size has no bound, and runs take their arena from the heap. */
  /* As `lamina memory` reports them. */
  int64_t constant_bytes;
  int64_t arena_bytes;
  int64_t io_bytes;
  int64_t state_bytes;
  int64_t texture_bytes;
  int64_t runtime_bytes;
  int64_t total_bytes;
} lamina_sizes;

/* For one instance on that many threads; 0 means those that the program was planned for. */
LAMINA_API lamina_status lamina_program_sizes(const lamina_program* program, int32_t threads,
                                              lamina_sizes* sizes);

/* Instances */

typedef struct lamina_options {
  size_t struct_size;
  int32_t threads; /* With the caller's own. 0: those that the program was planned for. */
  /* Aligned to LAMINA_ALIGNMENT, and the instance's until it is destroyed. NULL: from the heap. */
  void* memory;
  size_t memory_bytes;
} lamina_options;

/* `options` may be NULL. All instances of a program share its weights. */
LAMINA_API lamina_status lamina_instance_create(const lamina_program* program,
                                                const lamina_options* options,
                                                lamina_instance** instance);
LAMINA_API void lamina_instance_destroy(lamina_instance* instance);

/* For an input with open dimensions. For a state, it is the shape that it starts again with. */
LAMINA_API lamina_status lamina_instance_set_shape(lamina_instance* instance, size_t input,
                                                   const int64_t* dims, int32_t rank);
/* Every run from now on reads `data` in place. It must be aligned for its type, and be of the
 * input's size, or at least that where the shape is open. A state takes a copy at once instead. */
LAMINA_API lamina_status lamina_instance_set_input(lamina_instance* instance, size_t input,
                                                   const void* data, size_t size_bytes);
/* Every run from now on leaves the output in `data`, which must be aligned for its type and overlap
 * no other buffer. With NULL, as at first, the instance has memory of its own for it. */
LAMINA_API lamina_status lamina_instance_set_output(lamina_instance* instance, size_t output,
                                                    void* data, size_t capacity_bytes);

/* After a failure the instance can run again, but its state may be half written. */
LAMINA_API lamina_status lamina_instance_run(lamina_instance* instance);
/* The latest run's. It lasts until the instance next runs, is reset or has a state set. */
LAMINA_API lamina_status lamina_instance_output(const lamina_instance* instance, size_t output,
                                                lamina_tensor* tensor);

/* Appends tokens to a decoder, and gives the `vocabulary` logits that follow the last. They last
 * until the next call. */
LAMINA_API lamina_status lamina_instance_feed(lamina_instance* instance, const int64_t* tokens,
                                              size_t count, const float** logits);

/* Gives each state the model's default, or else zeros. A decoder forgets its tokens. */
LAMINA_API lamina_status lamina_instance_reset(lamina_instance* instance);

/* Makes the run in progress, or else the next one, end with LAMINA_CANCELLED. It may be called from
 * another thread, or from a signal handler. */
LAMINA_API void lamina_instance_cancel(lamina_instance* instance);

/* Times */

/* From now on, keeps each layer's times in the latest `runs` runs. 0 stops, and frees them. */
LAMINA_API lamina_status lamina_instance_record(lamina_instance* instance, size_t runs);
/* The rows of its profile; 0 unless it is recording. */
LAMINA_API size_t lamina_instance_layer_count(const lamina_instance* instance);

typedef struct lamina_layer {
  size_t struct_size;
  const char* name; /* The texts last as long as the recording. */
  const char* op;
  const char* kernel;
  double time_us; /* In the latest run. */
} lamina_layer;

LAMINA_API lamina_status lamina_instance_layer(const lamina_instance* instance, size_t index,
                                               lamina_layer* layer);
/* Writes the recorded runs as a JSON profile, for `lamina show` and `lamina diff`. */
LAMINA_API lamina_status lamina_instance_save_profile(const lamina_instance* instance,
                                                      const char* path);

/* Operators of your own */

/* Its functions may be called from several threads at once. `infer` and `run` return NULL, or a
 * message with which the node is refused. float16 arrives as float32. */
typedef struct lamina_operator {
  size_t struct_size;
  const char* name;       /* The ONNX domain and type, as in "com.example.Swirl". */
  const char* attributes; /* The names that it takes, separated by spaces. It may be NULL. */
  int32_t input_count;
  int32_t output_count;
  void* user_data;
  /* Sets each output's type, rank and dimensions, and refuses whatever `run` cannot take. The
   * inputs have no data, and -1 for a dimension or rank that only a run shows. */
  const char* (*infer)(void* user_data, const lamina_call* call, const lamina_tensor* inputs,
                       lamina_tensor* outputs);
  /* Writes every element of the outputs. */
  const char* (*run)(void* user_data, const lamina_call* call, const lamina_tensor* inputs,
                     const lamina_tensor* outputs, void* workspace);
  /* May be NULL. The workspace lies in the arena, and is aligned to LAMINA_ALIGNMENT. */
  size_t (*workspace_bytes)(void* user_data, const lamina_call* call, const lamina_tensor* inputs);
} lamina_operator;

LAMINA_API lamina_status lamina_registry_create(lamina_registry** registry);
/* It copies the structure and its texts. */
LAMINA_API lamina_status lamina_registry_add(lamina_registry* registry, const lamina_operator* op);
/* Programs keep the operators that they were loaded with. */
LAMINA_API void lamina_registry_destroy(lamina_registry* registry);

/* The node's attributes. Where one is absent, `value` is left as it is, and a list is empty. */
LAMINA_API lamina_status lamina_call_int(const lamina_call* call, const char* name, int64_t* value);
LAMINA_API lamina_status lamina_call_float(const lamina_call* call, const char* name, float* value);
LAMINA_API lamina_status lamina_call_string(const lamina_call* call, const char* name,
                                            const char** value);
LAMINA_API lamina_status lamina_call_ints(const lamina_call* call, const char* name,
                                          const int64_t** values, size_t* count);
LAMINA_API lamina_status lamina_call_floats(const lamina_call* call, const char* name,
                                            const float** values, size_t* count);

#ifdef __cplusplus
}
#endif
/* NOLINTEND */

#endif
