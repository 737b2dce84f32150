// Stands in for the prelude's PTX wrappers, following the PTX manual.
static inline unsigned char* dynamic_shared() { return host::group->shared; }

// A copy makes its destination NaN at once, and lands as late as it may: at the wait that covers it.
template <int N, class T>
void cp_async(T* shared, const T* global, bool valid) {
  host::Fiber& f = *host::group->fiber;
  const int bytes = N * sizeof(T);
  if (f.last_copy - f.first_copy == f.MAX_COPIES) host::fail("too many asynchronous copies are pending");
  f.copies[f.last_copy++ % f.MAX_COPIES] = {host::aligned(shared, bytes),
                                            valid ? host::aligned(global, bytes) : nullptr, bytes, f.groups};
  __builtin_memset(shared, 0xff, bytes);
}

static inline void cp_async_commit() { host::group->fiber->groups++; }

template <int Pending>
void cp_async_wait() {
  for (host::Fiber& f = *host::group->fiber;
       f.first_copy < f.last_copy && f.copies[f.first_copy % f.MAX_COPIES].group < f.groups - Pending;)
    f.land_copy();
}

template <int N, bool Transpose, class T>
void ldmatrix(T* regs, const T* line) {
  struct Lane {
    T* regs;
    const T* line;
  } lane = {regs, host::aligned(line, 16)};
  host::meet(
      [](void* const* lanes) {
        for (int i = 0; i < WAVE_SIZE; i++)
          for (int e = 0; e < 2 * N; e++) {
            const int row = i / 4, column = 2 * (i % 4) + e % 2;
            ((Lane*)lanes[i])->regs[e] =
                ((Lane*)lanes[8 * (e / 2) + (Transpose ? column : row)])->line[Transpose ? row : column];
          }
      },
      &lane);
}

namespace host {

template <class T>
float operand(T x) {
  return bfloat16_value(x.bits);
}
static float operand(_Float16 x) { return x; }
static double operand(double x) { return x; }

// A lane's registers each hold a run of RUN neighbours along k.
template <class T, class U, class Out>
void mma(Out* c, const void* a, const void* b) {
  enum { RUN = sizeof(T) < 4 ? 4 / sizeof(T) : 1, K = 8 * RUN };
  struct Lane {
    Out* c;
    const T* a;
    const U* b;
  } lane = {c, (const T*)a, (const U*)b};
  meet(
      [](void* const* lanes) {
        decltype(operand(T())) A[16][K], B[K][8], C[16][8];
        for (int i = 0; i < WAVE_SIZE; i++) {
          const Lane& l = *(Lane*)lanes[i];
          const int g = i / 4, t = i % 4;
          for (int e = 0; e < 4 * RUN; e++)
            A[g + 8 * (e / RUN % 2)][RUN * t + e % RUN + K / 2 * (e / RUN / 2)] = operand(l.a[e]);
          for (int e = 0; e < 2 * RUN; e++) B[RUN * t + e % RUN + K / 2 * (e / RUN)][g] = operand(l.b[e]);
          for (int e = 0; e < 4; e++) C[g + 8 * (e / 2)][2 * t + e % 2] = l.c[e];
        }
        multiply_add(C, A, B);
        for (int i = 0; i < WAVE_SIZE; i++)
          for (int e = 0; e < 4; e++) ((Lane*)lanes[i])->c[e] = C[i / 4 + 8 * (e / 2)][2 * (i % 4) + e % 2];
      },
      &lane);
}

typedef Float8<3, false> e4m3;
typedef Float8<2, false> e5m2;

}  // namespace host

#define mma_16x8x16_f16 host::mma<f16, f16>
#define mma_16x8x16_bf16 host::mma<bf16, bf16>
#define mma_16x8x8_f32 host::mma<host::TF32, host::TF32>
#define mma_16x8x8_f64 host::mma<double, double>
#define mma_16x8x32_i8_i8 host::mma<i8, i8>
#define mma_16x8x32_i8_u8 host::mma<i8, u8>
#define mma_16x8x32_u8_i8 host::mma<u8, i8>
#define mma_16x8x32_u8_u8 host::mma<u8, u8>
#define mma_16x8x32_f8e4m3_f8e4m3 host::mma<host::e4m3, host::e4m3>
#define mma_16x8x32_f8e4m3_f8e5m2 host::mma<host::e4m3, host::e5m2>
#define mma_16x8x32_f8e5m2_f8e4m3 host::mma<host::e5m2, host::e4m3>
#define mma_16x8x32_f8e5m2_f8e5m2 host::mma<host::e5m2, host::e5m2>
