/* run_model MODEL.lam INPUT.bin OUTPUT.bin [PROFILE.json]
 *
 * Runs a program on one raw input, in memory of its own, writes the first output raw, and prints
 * each layer's time. Build it with:
 *
 *   cc -std=c99 run_model.c $(pkg-config --cflags --libs lamina) -o run_model
 */
#define _POSIX_C_SOURCE 200112L /* For posix_memalign. */

#include <lamina/c_api.h>
#include <stdio.h>
#include <stdlib.h>

static void fail(const char* message, const char* detail) {
  fprintf(stderr, "error: %s%s\n", message, detail);
  exit(1);
}

static void check(lamina_status status) {
  if (status != LAMINA_OK) fail(lamina_last_error(), "");
}

static void* allocate(size_t size) {
  void* memory = NULL;
  if (posix_memalign(&memory, LAMINA_ALIGNMENT, size > 0 ? size : 1) != 0)
    fail("out of memory", "");
  return memory;
}

static void* read_file(const char* path, size_t* size) {
  FILE* file = fopen(path, "rb");
  if (file == NULL || fseek(file, 0, SEEK_END) != 0 || ftell(file) < 0) fail("cannot read ", path);
  *size = (size_t)ftell(file);
  void* data = allocate(*size);
  rewind(file);
  if (fread(data, 1, *size, file) != *size) fail("cannot read ", path);
  fclose(file);
  return data;
}

static void write_file(const char* path, const void* data, size_t size) {
  FILE* file = fopen(path, "wb");
  if (file == NULL || fwrite(data, 1, size, file) != size || fclose(file) != 0) {
    fail("cannot write ", path);
  }
}

/* The first input that is not a state. */
static size_t find_input(const lamina_program* program, lamina_port* port) {
  for (size_t index = 0;; ++index) {
    check(lamina_program_input(program, index, port));
    if (!port->is_state) return index;
  }
}

static size_t element_bytes(lamina_dtype dtype) {
  if (dtype == LAMINA_INT64 || dtype == LAMINA_UINT64 || dtype == LAMINA_FLOAT64) return 8;
  if (dtype == LAMINA_INT32 || dtype == LAMINA_UINT32 || dtype == LAMINA_FLOAT32) return 4;
  return dtype == LAMINA_INT8 || dtype == LAMINA_UINT8 || dtype == LAMINA_BOOL ? 1 : 2;
}

/* The size of the data gives the length of one open dimension. */
static void complete_shape(lamina_port* port, size_t size) {
  size_t slice_bytes = element_bytes(port->dtype);
  int open_axis = -1;
  for (int axis = 0; axis < port->rank; ++axis) {
    if (port->dims[axis] >= 0) {
      slice_bytes *= (size_t)port->dims[axis];
    } else if (open_axis < 0) {
      open_axis = axis;
    } else {
      fail("more than one dimension is open in the input ", port->name);
    }
  }
  if (open_axis < 0) return;
  if (slice_bytes == 0 || size % slice_bytes != 0) fail("the data does not fit ", port->name);
  port->dims[open_axis] = (int64_t)(size / slice_bytes);
}

static void print_times(const lamina_instance* instance) {
  for (size_t index = 0; index < lamina_instance_layer_count(instance); ++index) {
    lamina_layer layer = {.struct_size = sizeof layer};
    check(lamina_instance_layer(instance, index, &layer));
    printf("%10.1f us  %-20s %s\n", layer.time_us, layer.kernel, layer.name);
  }
}

int main(int argc, char** argv) {
  if (argc != 4 && argc != 5) {
    fprintf(stderr, "usage: %s MODEL.lam INPUT.bin OUTPUT.bin [PROFILE.json]\n", argv[0]);
    return 2;
  }
  lamina_program* program;
  check(lamina_program_load_file(argv[1], NULL, &program));

  lamina_sizes sizes = {.struct_size = sizeof sizes};
  check(lamina_program_sizes(program, 1, &sizes));
  const lamina_options options = {.struct_size = sizeof options,
                                  .threads = 1,
                                  .memory = allocate(sizes.memory_bytes),
                                  .memory_bytes = sizes.memory_bytes};
  lamina_instance* instance;
  check(lamina_instance_create(program, &options, &instance));

  size_t input_bytes;
  void* input = read_file(argv[2], &input_bytes);
  lamina_port port = {.struct_size = sizeof port};
  const size_t index = find_input(program, &port);
  complete_shape(&port, input_bytes);
  check(lamina_instance_set_shape(instance, index, port.dims, port.rank));
  check(lamina_instance_set_input(instance, index, input, input_bytes));

  check(lamina_instance_record(instance, 1));
  check(lamina_instance_run(instance));

  lamina_tensor output;
  check(lamina_instance_output(instance, 0, &output));
  write_file(argv[3], output.data, output.size_bytes);
  print_times(instance);
  if (argc == 5) check(lamina_instance_save_profile(instance, argv[4]));

  lamina_instance_destroy(instance);
  lamina_program_destroy(program);
  free(options.memory);
  free(input);
  return 0;
}
