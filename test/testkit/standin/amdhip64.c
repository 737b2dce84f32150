// A stand-in for libamdhip64, so that the HIP path runs without a GPU. It runs code that was compiled for the host, and
// is as strict as the real library in every rule that is noted below. A caller that breaks a rule for which the real
// one has no error ends the process.
//
// STANDIN_GPUS describes the GPUs, as in "host:gfx942,228,6 gfx1153,4,0": for each its architecture, what HIP reports
// as multiProcessorCount, and its XCDs, where 0 stands for a ROCm that cannot tell. The stream of GPU n is 256 + n.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { OK = 0, INVALID_VALUE = 1, NO_MEMORY = 2, NO_DEVICE = 100, INVALID_DEVICE = 101, INVALID_IMAGE = 200 };
enum { INVALID_HANDLE = 400, NOT_FOUND = 500, CAPTURE_INVALIDATED = 901, CAPTURE_IMPLICIT = 906 };
enum { MOST_GPUS = 8, FIRST_STREAM = 256, FIRST_CONTEXT = 512, MOST_ARGS = 512 };

static struct {
  char arch[64];
  int units, dies;
} gpus[MOST_GPUS];
static int gpu_count;
static __thread int current;

__attribute__((constructor)) static void read_gpus(void) {
  const char* text = getenv("STANDIN_GPUS");
  for (int used; text && gpu_count < MOST_GPUS; text += used, gpu_count++) {
    __typeof__(&gpus[0]) gpu = &gpus[gpu_count];
    if (sscanf(text, " %63[^,],%d,%d%n", gpu->arch, &gpu->units, &gpu->dies, &used) != 3) break;
  }
}

static void die(const char* reason) { fprintf(stderr, "stand-in: %s\n", reason), abort(); }

// Devices and streams.

static int known(int device) { return device >= 0 && device < gpu_count; }
static int owner(uintptr_t stream) { return stream < FIRST_STREAM ? current : (int)(stream - FIRST_STREAM); }

int hipInit(unsigned flags) { return gpu_count ? OK : NO_DEVICE; }
int hipRuntimeGetVersion(int* version) { return *version = 60342134, OK; }
int hipGetDeviceCount(int* count) { return *count = gpu_count, OK; }
int hipDeviceGet(int* device, int ordinal) { return *device = ordinal, known(ordinal) ? OK : INVALID_DEVICE; }
int hipDeviceGetName(char* name, int room, int device) { return snprintf(name, room, "Stand-in"), OK; }
int hipDeviceTotalMem(size_t* bytes, int device) { return *bytes = (size_t)1 << 32, OK; }
int hipGetDevice(int* device) { return *device = current, OK; }
int hipSetDevice(int device) { return known(device) ? (current = device, OK) : INVALID_DEVICE; }
int hipDevicePrimaryCtxRetain(uintptr_t* context, int device) { return *context = FIRST_CONTEXT + device, OK; }
int hipDevicePrimaryCtxRelease(int device) { return OK; }
int hipCtxGetCurrent(uintptr_t* context) { return *context = FIRST_CONTEXT + current, OK; }
int hipCtxSetCurrent(uintptr_t context) { return hipSetDevice((int)(context - FIRST_CONTEXT)); }
int hipStreamCreateWithFlags(uintptr_t* stream, unsigned flags) { return *stream = FIRST_STREAM + current, OK; }
int hipStreamGetDevice(uintptr_t stream, int* device) { return known(*device = owner(stream)) ? OK : INVALID_HANDLE; }
int hipStreamSynchronize(uintptr_t stream) { return OK; }  // whatever the kernels did

int hipDrvGetErrorString(int code, const char** text) {
  static __thread char message[32];
  snprintf(message, sizeof message, "HIP error %d", code);
  return *text = message, OK;
}

int hipGetDevicePropertiesR0600(char* properties, int device) {
  enum { BYTES = 1472, ARCH_NAME = 1160 };
  strcpy((char*)memset(properties, 0, BYTES) + ARCH_NAME, gpus[device].arch);
  return OK;
}

int hipDeviceGetAttribute(int* value, int attribute, int device) {
  enum { CLOCK = 5, L2_BYTES = 19, MAJOR = 23, MINOR = 61, UNITS = 63, XCDS = 10018 };
  switch (attribute) {
    case CLOCK:
      return *value = 1000000, OK;
    case L2_BYTES:
      return *value = 4 << 20, OK;
    case MAJOR:
    case MINOR:
      return *value = 9, OK;
    case UNITS:
      return *value = gpus[device].units, OK;
    case XCDS:
      return (*value = gpus[device].dies) ? OK : INVALID_VALUE;
  }
  return INVALID_VALUE;
}

// Memory. While any stream of the process captures, a synchronous copy fails and spoils the capture.

static atomic_int captures, spoiled;

int hipStreamBeginCapture(uintptr_t stream, int mode) { return captures++, OK; }
int hipStreamEndCapture(uintptr_t stream, void** graph) {
  return captures--, *graph = NULL, spoiled ? CAPTURE_INVALIDATED : OK;
}

static int copy_now(void* to, const void* from, size_t bytes) {
  if (captures) return spoiled = 1, CAPTURE_IMPLICIT;
  return memcpy(to, from, bytes), OK;
}

int hipMalloc(void** memory, size_t bytes) { return posix_memalign(memory, 256, bytes) ? NO_MEMORY : OK; }
int hipFree(void* memory) { return free(memory), OK; }
int hipMemcpyHtoD(void* to, const void* from, size_t bytes) { return copy_now(to, from, bytes); }
int hipMemcpyDtoH(void* to, const void* from, size_t bytes) { return copy_now(to, from, bytes); }
int hipMemcpyHtoDAsync(void* to, const void* from, size_t bytes, uintptr_t stream) {
  return memcpy(to, from, bytes), OK;
}
int hipMemcpyDtoHAsync(void* to, const void* from, size_t bytes, uintptr_t stream) {
  return memcpy(to, from, bytes), OK;
}
int hipMemcpyDtoDAsync(void* to, const void* from, size_t bytes, uintptr_t stream) {
  return memcpy(to, from, bytes), OK;
}
int hipMemsetD8Async(void* to, unsigned char value, size_t bytes, uintptr_t stream) {
  return memset(to, value, bytes), OK;
}

// Modules. One belongs to a device, and its image must outlive it.

typedef struct Function {
  struct Module* module;
  const char* (*entry)(void** args, uint64_t* next, unsigned blocks, unsigned batch);
  unsigned args;
} Function;

typedef struct Module {
  int device, file;
  void* library;  // NULL for AMD's own machine code, which loads but does not run
  const void* image;
  void* copy;
  size_t bytes;
} Module;

// ROCm 6 opens the file behind a mapped image again, by its name up to the first space.
static int can_reopen(const void* image) {
  char line[4400], name[4096];
  uintptr_t from, to;
  int found = 1;
  FILE* maps = fopen("/proc/self/maps", "r");
  while (fgets(line, sizeof line, maps))
    if (sscanf(line, "%lx-%lx %*s %*s %*s %*s %4095s", &from, &to, name) == 3 && name[0] == '/' &&
        from <= (uintptr_t)image && (uintptr_t)image < to)
      found = access(name, R_OK) == 0;
  fclose(maps);
  return found;
}

static void check_image(const Module* m) {
  if (memcmp(m->image, m->copy, m->bytes)) die("a module's image was freed or changed before the module was unloaded");
}

int hipModuleLoadData(Module** out, const Elf64_Ehdr* image) {
  if (memcmp(image, ELFMAG, SELFMAG) || !can_reopen(image)) return INVALID_IMAGE;
  Module* m = *out = malloc(sizeof *m);
  const size_t bytes = image->e_shoff + (size_t)image->e_shnum * image->e_shentsize;
  *m = (Module){current, memfd_create("module", MFD_CLOEXEC), NULL, image, memcpy(malloc(bytes), image, bytes), bytes};
  if (image->e_machine == EM_AMDGPU) return OK;
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", m->file);
  return write(m->file, image, bytes) == (ssize_t)bytes && (m->library = dlopen(path, RTLD_NOW)) ? OK : INVALID_IMAGE;
}

int hipModuleUnload(Module* m) {
  check_image(m);
  free(m->copy);  // its file stays open, so that no later module has the same path
  return OK;
}

static void* symbol(const Module* m, const char* kernel, const char* suffix) {
  char name[300];
  snprintf(name, sizeof name, "%s_%s", kernel, suffix);
  return m->library ? dlsym(m->library, name) : NULL;
}

int hipModuleGetFunction(Function** out, Module* m, const char* name) {
  if (m->device != current) return INVALID_HANDLE;
  const unsigned* args = symbol(m, name, "arguments");
  *out = malloc(sizeof **out);
  **out = (Function){m, symbol(m, name, "entry"), args ? *args : 0};
  return memmem(m->copy, m->bytes, name, strlen(name)) ? OK : NOT_FOUND;
}

int hipFuncSetAttribute(Function* f, int attribute, int value) {
  return INVALID_VALUE;
}  // it takes no module's function

// A binary from which rocm-kpack has split the code hands its wrapper to the runtime. The real one then reads the
// archives; this one takes the first code object that the wrapper points at.

typedef struct {
  uint32_t magic, version;
  const char* binary;
} Wrapper;

Module* __hipRegisterFatBinary(const Wrapper* wrapper) {
  enum { HIPK = 0x4b504948, PAGE = 4096 };
  Module* m;
  if (wrapper->magic != HIPK || wrapper->version != 1) die("the wrapper is not that of a split binary");
  const char* image = wrapper->binary;
  while (memcmp(image, ELFMAG, SELFMAG)) image += PAGE;
  fputs("stand-in: loading a split binary\n", stderr);
  return hipModuleLoadData(&m, (const Elf64_Ehdr*)image) ? NULL : m;
}

static struct {
  const void* stub;
  Function* function;
} registered[64];
static atomic_int registered_count;

void __hipRegisterFunction(Module* m, const void* stub, char* unused, const char* name) {
  const int i = registered_count++;
  registered[i].stub = stub;
  hipModuleGetFunction(&registered[i].function, m, name);
}

int hipGetFuncBySymbol(Function** out, const void* stub) {
  for (int i = 0; i < registered_count; i++)
    if (registered[i].stub == stub) return *out = registered[i].function, OK;
  return NOT_FOUND;
}

void __hipUnregisterFatBinary(Module* m) { hipModuleUnload(m); }

// Launches. A kernel that faults ends the process.

int hipModuleLaunchKernel(Function* f, unsigned blocks, unsigned gy, unsigned gz, unsigned threads, unsigned by,
                          unsigned bz, unsigned shared, uintptr_t stream, void** args, void** extra) {
  if (f->module->device != current || owner(stream) != current) return INVALID_HANDLE;
  if (!blocks || !threads || (uint64_t)blocks * threads > UINT32_MAX || gy * gz * by * bz != 1) return INVALID_VALUE;
  check_image(f->module);
  uint64_t next = 0;
  const char* fault = f->entry ? f->entry(args, &next, blocks, blocks) : NULL;
  if (fault) die(fault);
  return OK;
}

// Graphs. Only chains are known, and a node keeps its own copy of the arguments.

typedef struct {
  unsigned block[3];
  void** extra;
  Function* function;
  unsigned grid[3];
  void** args;
  unsigned shared;
} Launch;
typedef struct Node {
  Launch launch;
  uint64_t values[MOST_ARGS];
  struct Node* next;
} Node;
typedef struct {
  Node *first, *last;
  atomic_int users;
} Graph;

int hipGraphCreate(Graph** graph, unsigned flags) {
  return *graph = calloc(1, sizeof **graph), (*graph)->users = 1, OK;
}
int hipGraphInstantiateWithFlags(Graph** replay, Graph* graph, unsigned long long flags) {
  return *replay = graph, graph->users++, OK;
}

int hipGraphAddKernelNode(Node** out, Graph* graph, Node* const* after, size_t count, const Launch* launch) {
  if (count != (graph->last != NULL) || (count && *after != graph->last))
    die("a kernel does not wait for the one before");
  Node* node = *out = calloc(1, sizeof *node);
  node->launch = *launch;
  for (unsigned i = 0; i < launch->function->args; i++) memcpy(&node->values[i], launch->args[i], sizeof *node->values);
  *(graph->last ? &graph->last->next : &graph->first) = node;
  graph->last = node;
  return OK;
}

int hipGraphLaunch(Graph* graph, uintptr_t stream) {
  void* args[MOST_ARGS];
  for (Node* node = graph->first; node; node = node->next) {
    const Launch* l = &node->launch;
    for (unsigned i = 0; i < l->function->args; i++) args[i] = &node->values[i];
    const int status = hipModuleLaunchKernel(l->function, l->grid[0], l->grid[1], l->grid[2], l->block[0], l->block[1],
                                             l->block[2], l->shared, stream, args, NULL);
    if (status) return status;
  }
  return OK;
}

int hipGraphDestroy(Graph* graph) {
  if (--graph->users) return OK;
  for (Node *node = graph->first, *next; node; node = next) next = node->next, free(node);
  return free(graph), OK;
}

int hipGraphExecDestroy(Graph* replay) { return hipGraphDestroy(replay); }

// Events.

int hipEventCreateWithFlags(struct timespec** event, unsigned flags) { return *event = malloc(sizeof **event), OK; }
int hipEventDestroy(struct timespec* event) { return free(event), OK; }
int hipEventRecord(struct timespec* event, uintptr_t stream) { return clock_gettime(CLOCK_MONOTONIC, event); }

int hipEventElapsedTime(float* ms, const struct timespec* start, const struct timespec* end) {
  return *ms = (end->tv_sec - start->tv_sec) * 1e3 + (end->tv_nsec - start->tv_nsec) * 1e-6, OK;
}
