// Stands in for the prelude's PTX wrappers, following the PTX manual.
static inline unsigned char* dynamic_shared() { return host::group->shared; }

// A copy makes its destination NaN at once, and lands as late as it may: at the wait that covers it.
template <int N, class T> void copy_async(T* shared, const T* global, bool valid) {
  host::Fiber& f = *host::group->fiber;
  const int bytes = N * sizeof(T);
  if (f.last_copy - f.first_copy == f.MAX_COPIES) host::fail("too many asynchronous copies are pending");
  f.copies[f.last_copy++ % f.MAX_COPIES] = {host::aligned(shared, bytes), valid ? host::aligned(global, bytes) : nullptr, bytes, f.groups};
  __builtin_memset(shared, 0xff, bytes);
}

static inline void commit_copies() { host::group->fiber->groups++; }

template <int Pending> void wait_copies() {
  for (host::Fiber& f = *host::group->fiber; f.first_copy < f.last_copy; f.first_copy++) {
    const auto& c = f.copies[f.first_copy % f.MAX_COPIES];
    if (c.group >= f.groups - Pending) return;
    c.from ? __builtin_memcpy(c.to, c.from, c.bytes) : __builtin_memset(c.to, 0, c.bytes);
  }
}

template <int N, bool Transpose, class T> void load_matrix(T* regs, const T* line) {
  struct Lane { T* regs; const T* line; } lane = {regs, host::aligned(line, 16)};
  host::meet([](void* const* lanes) {
    for (int i = 0; i < WAVE_SIZE; i++)
      for (int e = 0; e < 2 * N; e++) {
        const int row = i / 4, column = 2 * (i % 4) + e % 2;
        ((Lane*)lanes[i])->regs[e] = ((Lane*)lanes[8 * (e / 2) + (Transpose ? column : row)])->line[Transpose ? row : column];
      }
  }, &lane);
}

namespace host {

template <class T> float operand(T x) { return bfloat16_value(x.bits); }
static float operand(_Float16 x) { return x; }

template <class T> void mma_16x8x16(float* c, const T* a, const T* b) {
  struct Lane { float* c; const T *a, *b; } lane = {c, a, b};
  meet([](void* const* lanes) {
    float A[16][16], B[16][8], C[16][8];
    for (int i = 0; i < WAVE_SIZE; i++) {
      const Lane& l = *(Lane*)lanes[i];
      const int g = i / 4, t = i % 4;
      for (int e = 0; e < 8; e++) A[g + 8 * (e / 2 % 2)][2 * t + e % 2 + 8 * (e / 4)] = operand(l.a[e]);
      for (int e = 0; e < 4; e++) B[2 * t + e % 2 + 8 * (e / 2)][g] = operand(l.b[e]), C[g + 8 * (e / 2)][2 * t + e % 2] = l.c[e];
    }
    multiply_add(C, A, B);
    for (int i = 0; i < WAVE_SIZE; i++)
      for (int e = 0; e < 4; e++) ((Lane*)lanes[i])->c[e] = C[i / 4 + 8 * (e / 2)][2 * (i % 4) + e % 2];
  }, &lane);
}

}  // namespace host

#define mma_16x8x16_f16 host::mma_16x8x16
#define mma_16x8x16_bf16 host::mma_16x8x16
