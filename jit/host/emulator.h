// Runs a GPU's workgroup on one core. Each thread is a fiber that runs until it meets a barrier or an
// operation of the whole wave.
//
// To expose a missing barrier, a wave runs as far as it can before the next one starts, the order of
// waves turns round from one barrier and workgroup to the next, and shared memory starts as NaN.
// If HIPDNN_SHUFFLE holds a seed, the waves run in a random order instead.
#if defined(__x86_64__) && !defined(EMULATE_WITH_UCONTEXT)
extern "C" __attribute__((visibility("hidden"))) void switch_stacks(void** from, void* to);
asm(".pushsection .text\n.globl switch_stacks\n.hidden switch_stacks\nswitch_stacks:\n"
    "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    "mov %rsp, (%rdi); mov %rsi, %rsp\n"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; pop %rax; jmp *%rax\n.popsection");
namespace host {
struct Context {
  void* top;
  void start(void (*entry)(), unsigned char* stack, int bytes) {
    void** end = (void**)(stack + bytes);
    end[-2] = (void*)entry;
    top = end - 8;
  }
  void pass_to(Context& next) { switch_stacks(&top, next.top); }
};
}  // namespace host
#else
#include <ucontext.h>
namespace host {
struct Context {
  ucontext_t state;
  void start(void (*entry)(), unsigned char* stack, int bytes) {
    getcontext(&state);
    state.uc_stack.ss_sp = stack, state.uc_stack.ss_size = bytes;
    makecontext(&state, entry, 0);
  }
  void pass_to(Context& next) { swapcontext(&state, &next.state); }
};
}  // namespace host
#endif

extern "C" char* getenv(const char*) noexcept;
#ifdef __SANITIZE_ADDRESS__
extern "C" void __asan_poison_memory_region(const volatile void*, __SIZE_TYPE__);
extern "C" void __asan_unpoison_memory_region(const volatile void*, __SIZE_TYPE__);
#else
#define __asan_poison_memory_region(...)
#define __asan_unpoison_memory_region(...)
#endif

namespace host {

// An operation of a whole wave, given each lane's arguments.
typedef void (*Collective)(void* const* lanes);

struct Fiber {
  Context context;
  Index thread;
  enum { RUNNING, AT_BARRIER, AT_COLLECTIVE, WAITING, DONE } state;
  Collective collective;
  int span;                   // of its barrier, in waves, or the phase that it waits for
  bool (*ready)(void*, int);  // whether the wait is over
  void* awaited;

  // Asynchronous copies that have been started, each with the number of its group and any mbarrier that waits for it.
  enum { MAX_COPIES = 1024 };
  struct {
    void* to;
    const void* from;
    int bytes, group;
    void* mbarrier;
  } copies[MAX_COPIES];
  int first_copy, last_copy, groups;

  void land_copy() {
    const auto& c = copies[first_copy++ % MAX_COPIES];
    c.from ? __builtin_memcpy(c.to, c.from, c.bytes) : __builtin_memset(c.to, 0, c.bytes);
  }
};

struct Workgroup {
  void (*kernel)(void**);
  void** args;
  int threads, members, member;  // the last two in its cluster, whose workgroups lie side by side
  Fiber* fibers;
  unsigned char* shared;
  Index block;
  Context scheduler;
  Fiber* fiber;
  void* lanes[WAVE_SIZE];
};

static thread_local Workgroup* group;
static thread_local const char* fault;

static void pause(decltype(Fiber::state) state) {
  Workgroup* g = group;
  g->fiber->state = state;
  g->fiber->context.pass_to(g->scheduler);
}

// Ends the workgroup. From a fiber, it does not return.
static void fail(const char* cause) {
  fault = cause;
  if (group->fiber) pause(Fiber::DONE);
}

static void meet(Collective operation, void* arguments) {
  Workgroup* g = group;
  g->fiber->collective = operation;
  g->lanes[g->fiber->thread.x % WAVE_SIZE] = arguments;
  pause(Fiber::AT_COLLECTIVE);
}

static void barrier(int threads) {
  group->fiber->span = threads / WAVE_SIZE;
  pause(Fiber::AT_BARRIER);
}

// Runs a wave until it must wait for another, and says whether it moved.
static bool run_wave(Workgroup& g, Fiber* wave, bool backward) {
  group = &g;
  for (bool moved = false;; moved = true) {
    if (fault || wave->state == Fiber::DONE || wave->state == Fiber::AT_BARRIER) return moved;
    if (wave->state == Fiber::WAITING && !wave->ready(wave->awaited, wave->span)) return moved;
    if (wave->state == Fiber::AT_COLLECTIVE) wave->collective(g.lanes);
    for (int i = 0; i < WAVE_SIZE && !fault; i++) {
      g.fiber = wave + (backward ? WAVE_SIZE - 1 - i : i);
      g.fiber->collective = nullptr;
      g.scheduler.pass_to(g.fiber->context);
    }
    g.fiber = nullptr;
    for (int i = 1; i < WAVE_SIZE && !fault; i++)
      if (wave[i].state != wave->state || wave[i].collective != wave->collective)
        fail("the lanes of a wave disagree about a barrier or a wave operation");
  }
}

// Opens each barrier at which all of its waves stand, and says whether there was one.
static bool open_barriers(Fiber* fibers, int waves) {
  bool opened = false;
  for (int w = 0; w < waves; w++) {
    const int span = fibers[w * WAVE_SIZE].span;
    bool all = fibers[w * WAVE_SIZE].state == Fiber::AT_BARRIER && w % span == 0;
    for (int i = w; all && i < w + span; i++)
      all = fibers[i * WAVE_SIZE].state == Fiber::AT_BARRIER && fibers[i * WAVE_SIZE].span == span;
    for (int i = w; all && i < w + span; i++) fibers[i * WAVE_SIZE].state = Fiber::RUNNING, opened = true;
  }
  return opened;
}

static const char* run(void (*kernel)(void**), void** args, __UINT64_TYPE__* next, unsigned blocks, unsigned batch,
                       int threads, int shared_bytes, int members) {
  enum {
    STACK = (128 << 10) + 320,
    MARGIN = 1024,
    POISON = 0xff,
    MAX_MEMBERS = 8,
    MAX_WAVES = MAX_MEMBERS * 1024 / WAVE_SIZE
  };  // an odd stack size spreads the stacks over the cache
  const int count = members * threads, waves = count / WAVE_SIZE, pitch = (shared_bytes + 63) / 64 * 64 + 2 * MARGIN;
  const Block stacks(count * STACK), states(count * sizeof(Fiber)), shared(members * pitch);
  if (!stacks.allocation || !states.allocation || !shared.allocation) return "out of memory";
  Fiber* fibers = (Fiber*)states.bytes();
  Workgroup cluster[MAX_MEMBERS];
  fault = nullptr;
  unsigned long long seed = 0;
  for (const char* c = getenv("HIPDNN_SHUFFLE"); c && *c; c++) seed = 257 * seed + *c;
  each_block(next, blocks, batch, [&](unsigned block) {
    if (block % members) return true;
    for (int m = 0; m < members; m++)
      cluster[m] = {kernel,     args, threads, members, m, fibers + m * threads, shared.bytes() + m * pitch + MARGIN,
                    {block + m}};
    __builtin_memset(shared.bytes(), POISON, members * pitch);
    for (int i = 0; i < count; i++) {
      Fiber& f = fibers[i];
      f.thread.x = i % threads, f.first_copy = f.last_copy = f.groups = 0, f.state = Fiber::RUNNING;
      f.context.start([] { group->kernel(group->args), pause(Fiber::DONE); }, stacks.bytes() + i * STACK, STACK);
    }
    for (int m = 0; m < members; m++) {
      __asan_poison_memory_region(cluster[m].shared - MARGIN, MARGIN);
      __asan_poison_memory_region(cluster[m].shared + shared_bytes, pitch - shared_bytes - MARGIN);
    }
    unsigned long long random = seed << 32 | block;
    for (bool backward = block / members % 2, moved = true; moved; backward = !backward) {
      int order[MAX_WAVES];
      for (int i = 0; i < waves; i++) {
        random = random * 6364136223846793005 + 1442695040888963407;
        const int place = seed ? (random >> 33) % (i + 1) : i;
        if (place < i) order[i] = order[place];
        order[place] = (backward ? waves - 1 - i : i) * WAVE_SIZE;
      }
      moved = false;
      for (int i = 0; i < waves; i++) moved |= run_wave(cluster[order[i] / threads], fibers + order[i], backward);
      moved |= open_barriers(fibers, waves);
    }
    __asan_unpoison_memory_region(shared.bytes(), members * pitch);
    for (int w = 0; w < waves && !fault; w++)
      if (fibers[w * WAVE_SIZE].state != Fiber::DONE) fail("a wave waits at a barrier or for an mbarrier in vain");
    for (int m = 0; m < members; m++)
      for (int i = 0; i < MARGIN; i++)
        if (cluster[m].shared[-1 - i] != POISON || cluster[m].shared[shared_bytes + i] != POISON)
          fail("a write lies outside shared memory");
    return !fault;
  });
  return fault;
}

template <class T>
T* aligned(T* address, __SIZE_TYPE__ bytes) {
  if ((__SIZE_TYPE__)address % bytes) fail("a vector access is misaligned");
  return address;
}

static float bfloat16_value(unsigned short bits) {
  const unsigned wide = unsigned(bits) << 16;
  float value;
  __builtin_memcpy(&value, &wide, sizeof value);
  return value;
}

// An 8-bit float. In the FNUZ types the bias is one more, and the code of -0 is the only NaN.
template <int Fraction, bool FNUZ>
struct Float8 {
  unsigned char bits;
};
template <int Fraction, bool FNUZ>
float operand(Float8<Fraction, FNUZ> x) {
  const int top = 0x7f >> Fraction, exponent = (x.bits & 0x7f) >> Fraction, fraction = x.bits % (1 << Fraction),
            bias = top / 2 + FNUZ;
  float size = (fraction + (exponent ? 1 << Fraction : 0)) * exp2f((exponent ? exponent : 1) - bias - Fraction);
  if (FNUZ ? x.bits == 0x80 : exponent == top && (Fraction == 2 || fraction == 7))
    size = FNUZ || fraction ? __builtin_nanf("") : __builtin_inff();
  return x.bits & 0x80 ? -size : size;
}
// Integer sums wrap.
static unsigned operand(signed char x) { return x; }
static unsigned operand(unsigned char x) { return x; }

// c += a * b, for matrices that have been gathered from the lanes.
template <class T, int M, int N, int K>
void multiply_add(T (&c)[M][N], const T (&a)[M][K], const T (&b)[K][N]) {
  for (int m = 0; m < M; m++)
    for (int k = 0; k < K; k++)
      for (int n = 0; n < N; n++) c[m][n] += a[m][k] * b[k][n];
}

// A float of which a matrix instruction ignores the low 13 bits.
struct TF32 {
  unsigned bits;
};
static inline float operand(TF32 x) {
  float kept;
  x.bits &= ~0x1fffu;
  return __builtin_memcpy(&kept, &x, sizeof kept), kept;
}

}  // namespace host

#define blockIdx (host::group->block)
#define threadIdx (host::group->fiber->thread)
#define __builtin_assume_aligned host::aligned

static inline void __syncthreads() { host::barrier(host::group->threads); }
static inline void __syncwarp() {}  // which only pins loads, so no result may depend on it

template <class T>
T __shfl_xor(T value, int mask) {
  struct Lane {
    T mine, theirs;
    int mask;
  } lane = {value, value, mask};
  host::meet(
      [](void* const* lanes) {
        for (int i = 0; i < WAVE_SIZE; i++)
          ((Lane*)lanes[i])->theirs = ((Lane*)lanes[(i ^ ((Lane*)lanes[i])->mask) % WAVE_SIZE])->mine;
      },
      &lane);
  return lane.theirs;
}

// Of DPP's controls, those under 0x100 permute each four lanes, and 0x120 + n rotates each sixteen right by n.
static inline int emulated_mov_dpp(int x, int control, int, int, bool) {
  const int lane = threadIdx.x % WAVE_SIZE;
  return __shfl_xor(x, lane ^ (control < 0x100 ? (lane & ~3) | (control >> 2 * (lane & 3) & 3)
                                               : (lane & ~15) | ((lane - control % 16) & 15)));
}
// Within 32 lanes, the source is the lane's number and the lowest five bits, or the next five, exclusive-or the last
// five.
static inline int emulated_ds_swizzle(int x, int pattern) {
  const int lane = threadIdx.x % 32;
  return __shfl_xor(x, lane ^ (((lane & pattern & 31) | (pattern >> 5 & 31)) ^ (pattern >> 10 & 31)));
}
#define __builtin_amdgcn_mov_dpp emulated_mov_dpp
#define __builtin_amdgcn_ds_swizzle emulated_ds_swizzle

// Of the selectors, only those that number a byte are emulated. The second word has the bytes from 0 to 3.
static inline unsigned emulated_perm(unsigned high, unsigned low, unsigned selector) {
  const unsigned long long bytes = (unsigned long long)high << 32 | low;
  unsigned result = 0;
  for (int shift = 0; shift < 32; shift += 8) result |= (bytes >> 8 * (selector >> shift & 7) & 0xff) << shift;
  return result;
}
#define __builtin_amdgcn_perm emulated_perm

// It rounds twice, so it is right only where a float holds the exact result.
template <class Half>
int emulated_packed_fma(int x, int y, int z, float (*widen)(Half), Half (*round)(float)) {
  struct Pair {
    Half halves[2];
  };
  const Pair a = __builtin_bit_cast(Pair, x), b = __builtin_bit_cast(Pair, y);
  Pair sum = __builtin_bit_cast(Pair, z);
  for (int i = 0; i < 2; i++) sum.halves[i] = round(widen(a.halves[i]) * widen(b.halves[i]) + widen(sum.halves[i]));
  return __builtin_bit_cast(int, sum);
}
