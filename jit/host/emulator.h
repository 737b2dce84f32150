// Runs a GPU's workgroup on one core. Each thread is a fiber that runs until it meets a barrier or an
// operation of the whole wave.
//
// To expose a missing barrier, a wave runs as far as it can before the next one starts, the order of
// waves turns round from one barrier and workgroup to the next, and shared memory starts as NaN.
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

namespace host {

// An operation of a whole wave, given each lane's arguments.
typedef void (*Collective)(void* const* lanes);

struct Fiber {
  Context context;
  Index thread;
  enum { RUNNING, AT_BARRIER, AT_COLLECTIVE, DONE } state;
  Collective collective;

  // Asynchronous copies that have been started, each with the number of its group.
  enum { MAX_COPIES = 1024 };
  struct { void* to; const void* from; int bytes, group; } copies[MAX_COPIES];
  int first_copy, last_copy, groups;
};

struct Workgroup {
  void (*kernel)(void**);
  void** args;
  Index block;
  unsigned char* shared;
  Context scheduler;
  Fiber* fiber;
  void* lanes[WAVE_SIZE];
  const char* fault;
};

static thread_local Workgroup* group;

static void pause(decltype(Fiber::state) state) {
  Workgroup* g = group;
  g->fiber->state = state;
  g->fiber->context.pass_to(g->scheduler);
}

// Ends the workgroup. From a fiber, it does not return.
static void fail(const char* fault) {
  group->fault = fault;
  if (group->fiber) pause(Fiber::DONE);
}

static void meet(Collective operation, void* arguments) {
  Workgroup* g = group;
  g->fiber->collective = operation;
  g->lanes[g->fiber->thread.x % WAVE_SIZE] = arguments;
  pause(Fiber::AT_COLLECTIVE);
}

// Runs a wave to its next barrier or its end.
static void run_wave(Workgroup& g, Fiber* wave, bool backward) {
  while (!g.fault) {
    for (int i = 0; i < WAVE_SIZE && !g.fault; i++) {
      g.fiber = wave + (backward ? WAVE_SIZE - 1 - i : i);
      g.fiber->collective = nullptr;
      g.scheduler.pass_to(g.fiber->context);
    }
    g.fiber = nullptr;
    for (int i = 1; i < WAVE_SIZE && !g.fault; i++)
      if (wave[i].state != wave->state || wave[i].collective != wave->collective)
        fail("the lanes of a wave disagree about a barrier or a wave operation");
    if (g.fault || wave->state != Fiber::AT_COLLECTIVE) return;
    wave->collective(g.lanes);
  }
}

static const char* run(void (*kernel)(void**), void** args, __UINT64_TYPE__* next, unsigned blocks, unsigned batch, int threads, int shared_bytes) {
  enum { STACK = (128 << 10) + 320, MARGIN = 1024, POISON = 0xff };  // an odd stack size spreads the stacks over the cache
  const Block stacks(threads * STACK), states(threads * sizeof(Fiber)), shared(shared_bytes + 2 * MARGIN);
  if (!stacks.allocation || !states.allocation || !shared.allocation) return "out of memory";
  Fiber* fibers = (Fiber*)states.bytes();
  Workgroup g = {kernel, args, {}, shared.bytes() + MARGIN};
  group = &g;
  const int waves = threads / WAVE_SIZE;
  each_block(next, blocks, batch, [&](unsigned block) {
    g.block.x = block;
    __builtin_memset(shared.bytes(), POISON, shared_bytes + 2 * MARGIN);
    for (int i = 0; i < threads; i++) {
      Fiber& f = fibers[i];
      f.thread.x = i, f.first_copy = f.last_copy = f.groups = 0;
      f.context.start([] { group->kernel(group->args), pause(Fiber::DONE); }, stacks.bytes() + i * STACK, STACK);
    }
    bool backward = block % 2;
    do {
      for (int w = 0; w < waves; w++) run_wave(g, fibers + (backward ? waves - 1 - w : w) * WAVE_SIZE, backward);
      for (int w = 1; w < waves && !g.fault; w++)
        if (fibers[w * WAVE_SIZE].state != fibers->state) fail("a wave ended while another waits at a barrier");
      backward = !backward;
    } while (!g.fault && fibers->state != Fiber::DONE);
    for (int i = 0; i < MARGIN; i++)
      if (g.shared[-1 - i] != POISON || g.shared[shared_bytes + i] != POISON) fail("a write lies outside shared memory");
    return !g.fault;
  });
  return g.fault;
}

template <class T> T* aligned(T* address, __SIZE_TYPE__ bytes) {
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
template <int Fraction, bool FNUZ> struct Float8 { unsigned char bits; };
template <int Fraction, bool FNUZ> float operand(Float8<Fraction, FNUZ> x) {
  const int top = 0x7f >> Fraction, exponent = (x.bits & 0x7f) >> Fraction, fraction = x.bits % (1 << Fraction), bias = top / 2 + FNUZ;
  float size = (fraction + (exponent ? 1 << Fraction : 0)) * exp2f((exponent ? exponent : 1) - bias - Fraction);
  if (FNUZ ? x.bits == 0x80 : exponent == top && (Fraction == 2 || fraction == 7)) size = FNUZ || fraction ? __builtin_nanf("") : __builtin_inff();
  return x.bits & 0x80 ? -size : size;
}
// Integer sums wrap.
static unsigned operand(signed char x) { return x; }
static unsigned operand(unsigned char x) { return x; }

// c += a * b, for matrices that have been gathered from the lanes.
template <class T, int M, int N, int K> void multiply_add(T (&c)[M][N], const T (&a)[M][K], const T (&b)[K][N]) {
  for (int m = 0; m < M; m++)
    for (int k = 0; k < K; k++)
      for (int n = 0; n < N; n++) c[m][n] += a[m][k] * b[k][n];
}

}  // namespace host

#define blockIdx (host::group->block)
#define threadIdx (host::group->fiber->thread)
#define __builtin_assume_aligned host::aligned

static inline void __syncthreads() { host::pause(host::Fiber::AT_BARRIER); }

template <class T> T __shfl_xor(T value, int mask) {
  struct Lane { T mine, theirs; int mask; } lane = {value, value, mask};
  host::meet([](void* const* lanes) {
    for (int i = 0; i < WAVE_SIZE; i++) ((Lane*)lanes[i])->theirs = ((Lane*)lanes[(i ^ ((Lane*)lanes[i])->mask) % WAVE_SIZE])->mine;
  }, &lane);
  return lane.theirs;
}

// Of DPP's controls, those under 0x100 permute each four lanes, and 0x120 + n rotates each sixteen right by n.
static inline int emulated_mov_dpp(int x, int control, int, int, bool) {
  const int lane = threadIdx.x % WAVE_SIZE;
  return __shfl_xor(x, lane ^ (control < 0x100 ? (lane & ~3) | (control >> 2 * (lane & 3) & 3) : (lane & ~15) | ((lane - control % 16) & 15)));
}
// Within 32 lanes, the source is the lane's number and the lowest five bits, or the next five, exclusive-or the last five.
static inline int emulated_ds_swizzle(int x, int pattern) {
  const int lane = threadIdx.x % 32;
  return __shfl_xor(x, lane ^ (((lane & pattern & 31) | (pattern >> 5 & 31)) ^ (pattern >> 10 & 31)));
}
#define __builtin_amdgcn_mov_dpp emulated_mov_dpp
#define __builtin_amdgcn_ds_swizzle emulated_ds_swizzle
