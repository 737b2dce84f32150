// Puts a launch's arguments into the form that drivers take. The Go runtime includes this, and generated C holds a
// copy, so it must compile as C++ too.
#include <stddef.h>
#include <stdint.h>

enum { MAX_ARGS = 512, MAX_MAPS = 16, MAX_AXES = 5, MAX_SPATIAL_AXES = 3 };

// Buffer -1 is the workspace, and a lower one makes the offset the value. With a rank, the argument is a tensor map.
// With a pitch, it is the number of rows that the buffer holds, each of span bytes. Where the offset, or the map's dims
// and strides, vary with run-time sizes, they are positions among the plan's values. With steps, the map is for the
// im2col mode.
typedef struct {
  int64_t buffer, offset, span, pitch;
  unsigned offset_varies, map_varies, rank, box[MAX_AXES];
  uint64_t dims[MAX_AXES], strides[MAX_AXES];
  int lower[MAX_SPATIAL_AXES], upper[MAX_SPATIAL_AXES], steps[MAX_SPATIAL_AXES];
} argument;

// With negative bytes, the address is a scalar's bits.
typedef struct {
  uintptr_t address;
  int64_t bytes;
} buffer;

// A tensor map is opaque on a GPU, and takes 128 bytes. The emulator reads these fields.
typedef struct __attribute__((aligned(64))) {
  uintptr_t base;
  int64_t strides[MAX_AXES];
  int dims[MAX_AXES], box[MAX_AXES];
  short lower[MAX_SPATIAL_AXES], upper[MAX_SPATIAL_AXES], steps[MAX_SPATIAL_AXES];
} tensor_map;

// These are cuTensorMapEncodeTiled and cuTensorMapEncodeIm2col. A driver has both or neither.
typedef struct {
  int (*tiled)(void* map, int type, unsigned rank, uintptr_t address, const uint64_t* dims, const uint64_t* strides,
               const unsigned* box, const unsigned* steps, int interleave, int swizzle, int promotion, int fill);
  int (*im2col)(void* map, int type, unsigned rank, uintptr_t address, const uint64_t* dims, const uint64_t* strides,
                const int* lower, const int* upper, unsigned channels, unsigned pixels, const unsigned* steps,
                int interleave, int swizzle, int promotion, int fill);
} tensor_map_encoder;

// A frame holds the arguments of one launch, as an array of pointers to their words.
typedef struct {
  unsigned count, map_count;
  void* pointers[MAX_ARGS];
  uintptr_t words[MAX_ARGS];
  tensor_map maps[MAX_MAPS];
} frame;

static inline int64_t rows_in(buffer b, const argument* a) {
  if (b.bytes < a->span) return 0;
  const int64_t after_first = (b.bytes - a->span) / a->pitch;
  return after_first < INT32_MAX ? after_first + 1 : INT32_MAX;
}

// The elements have 16 bits, and are swizzled over the box's lines. Without an encoder the map is the emulator's.
static inline int encode_map(tensor_map* map, uintptr_t address, const argument* a, const int64_t* values,
                             tensor_map_encoder encode) {
  enum { UINT16 = 1, PROMOTE_128_BYTES = 2 };
  unsigned steps[MAX_AXES] = {1, 1, 1, 1, 1};
  const int swizzle = a->box[0] == 64 ? 3 : (int)a->box[0] / 16;
  uint64_t dims[MAX_AXES] = {0}, strides[MAX_AXES] = {0};
  for (unsigned i = 0; i < a->rank; i++) {
    dims[i] = a->map_varies ? (uint64_t)values[a->dims[i]] : a->dims[i];
    strides[i] = a->map_varies ? (uint64_t)values[a->strides[i]] : a->strides[i];
  }
  if (encode.im2col && a->steps[0]) {
    for (unsigned i = 1; i + 1 < a->rank; i++) steps[i] = (unsigned)a->steps[i - 1];
    return encode.im2col(map, UINT16, a->rank, address, dims, strides + 1, a->lower, a->upper, a->box[0], a->box[1],
                         steps, 0, swizzle, PROMOTE_128_BYTES, 0);
  }
  if (encode.tiled)
    return encode.tiled(map, UINT16, a->rank, address, dims, strides + 1, a->box, steps, 0, swizzle, PROMOTE_128_BYTES,
                        0);
  map->base = address;
  for (int i = 0; i < MAX_AXES; i++)
    map->strides[i] = (int64_t)strides[i], map->dims[i] = (int)dims[i], map->box[i] = (int)a->box[i];
  for (int i = 0; i < MAX_SPATIAL_AXES; i++)
    map->lower[i] = (short)a->lower[i], map->upper[i] = (short)a->upper[i], map->steps[i] = (short)a->steps[i];
  return 0;
}

// Adds an argument that refers to a buffer. It returns the driver's status.
static inline int add_argument(frame* f, const argument* a, buffer b, const int64_t* values,
                               tensor_map_encoder encode) {
  const unsigned i = f->count++;
  const int64_t offset = a->offset_varies ? values[a->offset] : a->offset;
  f->words[i] = b.address + (uintptr_t)(b.bytes < 0 ? 0 : offset);  // a scalar's offset is its default
  if (a->pitch) f->words[i] = (uintptr_t)rows_in(b, a);
  f->pointers[i] = &f->words[i];
  if (!a->rank) return 0;
  tensor_map* map = &f->maps[f->map_count++ % MAX_MAPS];
  f->pointers[i] = map;
  return encode_map(map, f->words[i], a, values, encode);
}
