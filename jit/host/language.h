// The parts of the HIP language that kernels use, for a CPU's compiler. Standard headers are avoided,
// since reading them would take longer than compiling a kernel.
#define __global__
#define __device__
#define __launch_bounds__(...)

#define LIBM(name)                         \
  extern "C" double name(double) noexcept; \
  extern "C" float name##f(float) noexcept;
LIBM(fabs)
LIBM(ceil)
LIBM(floor)
LIBM(rint)
LIBM(exp)
LIBM(exp2)
LIBM(expm1)
LIBM(log)
LIBM(log1p)
LIBM(sqrt)
LIBM(erf)
LIBM(sin)
LIBM(cos)
LIBM(tan)
LIBM(tanh)
static inline double rsqrt(double x) { return 1 / sqrt(x); }
static inline float rsqrtf(float x) { return 1 / sqrtf(x); }
#define __builtin_amdgcn_exp2f exp2f
#define __builtin_amdgcn_rcpf(x) (1 / (x))
extern "C" void* malloc(__SIZE_TYPE__) noexcept;
extern "C" void free(void*) noexcept;

namespace host {

struct Index {
  unsigned x;
};

// Calls a kernel with the values that args points to.
template <class First, class... Rest, class Kernel, class... Done>
void pass(Kernel kernel, void** args, Done... done) {
  First next;
  __builtin_memcpy(&next, *args, sizeof next);
  if constexpr (sizeof...(Rest) == 0)
    kernel(done..., next);
  else
    pass<Rest...>(kernel, args + 1, done..., next);
}
template <class... Params>
void call(void (*kernel)(Params...), void** args) {
  pass<Params...>(kernel, args);
}

// Takes batches of workgroups from a counter that the cores share, until none is left or one fails.
template <class Run>
void each_block(__UINT64_TYPE__* next, unsigned blocks, unsigned batch, Run run) {
  for (__UINT64_TYPE__ first; (first = __atomic_fetch_add(next, batch, __ATOMIC_RELAXED)) < blocks;)
    for (auto block = first; block < first + batch && block < blocks; block++)
      if (!run(unsigned(block))) return;
}

// Memory aligned to a cache line.
struct Block {
  void* allocation;
  explicit Block(__SIZE_TYPE__ bytes) : allocation(malloc(bytes + 64)) {}
  ~Block() { free(allocation); }
  unsigned char* bytes() const { return (unsigned char*)(((__SIZE_TYPE__)allocation + 63) & -64); }
};

}  // namespace host

// Code that was compiled ahead of time may meet an older CPU, so the entry point uses only what every one has.
#if defined(__AVX512F__)
#define CPU_SUFFICES \
  (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"))
#elif defined(__AVX2__)
#define CPU_SUFFICES (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2"))
#else
#define CPU_SUFFICES true
#endif
#ifdef __x86_64__
#define ANY_CPU __attribute__((target("no-avx,no-bmi,no-bmi2")))
#else
#define ANY_CPU
#endif

// The runtime calls a kernel's entry point on each core. It returns the text of a fault, or null.
// The count of arguments is what a GPU's code object would have in its metadata.
#define ENTRY(kernel, arguments, threads, shared_bytes, cluster)                                                 \
  extern "C" __attribute__((visibility("default"))) const unsigned kernel##_arguments = arguments;               \
  __attribute__((noinline)) static const char* kernel##_run(void** args, __UINT64_TYPE__* next, unsigned blocks, \
                                                            unsigned batch) {                                    \
    return host::run([](void** a) { host::call(kernel, a); }, args, next, blocks, batch, threads, shared_bytes,  \
                     cluster);                                                                                   \
  }                                                                                                              \
  extern "C" ANY_CPU __attribute__((visibility("default")))                                                      \
  const char* kernel##_entry(void** args, __UINT64_TYPE__* next, unsigned blocks, unsigned batch) {              \
    return CPU_SUFFICES ? kernel##_run(args, next, blocks, batch)                                                \
                        : "the code is for a newer CPU; compile it on this one";                                 \
  }
