// AMD's matrix instructions, written from the tables of its Matrix Instruction Calculator and not
// from package target, so that each checks the other. A chip has only the builtins of its generation.

// A kernel declares `__shared__ u8 shared[N]`. This binds the name to the workgroup's memory, and
// leaves the array in a branch that is never taken.
#define __shared__                                   \
  unsigned char* const shared = host::group->shared; \
  if (false)

// GFX is the number in the chip's name, in hexadecimal.
#define CDNA (GFX < 0x1000)
#define RDNA2 (GFX >> 8 == 0x10)
#define RDNA3 (GFX >> 8 == 0x11)
#define RDNA4 (GFX >> 8 == 0x12)

namespace host {

template <class T, int N>
struct VectorOf {
  typedef T type __attribute__((vector_size(N * sizeof(T))));
};
template <class T, int N>
using Vec = typename VectorOf<T, N>::type;

#if GFX == 0x90a  // which flushes subnormal 16-bit operands
static float flushed(float x, float least) { return fabsf(x) < least ? 0 : x; }
#else
static float flushed(float x, float) { return x; }
#endif
static float operand(_Float16 x) { return flushed(x, 0x1p-14f); }
static float operand(short x) { return flushed(bfloat16_value(x), 0x1p-126f); }
static float operand(float x) { return x; }
static double operand(double x) { return x; }

// A raw buffer's descriptor holds an address of 48 bits, a stride of 0, its size in bytes, and a format.
// This returns what a load of so many bytes reads, or null beyond that size.
static const void* buffer_address(Vec<int, 4> buffer, unsigned offset, int scalar_offset, int bytes) {
  if (buffer[1] >> 16 || buffer[3] != (CDNA ? 0x00020000 : RDNA2 ? 0x31014000 : 0x31004000))
    fail("a buffer's descriptor is not that of a raw one");
  const auto address = ((unsigned long long)buffer[1] << 32 | unsigned(buffer[0])) + offset;
  const bool inside = offset + 0ull + bytes <= unsigned(buffer[2]);
  // The chips differ in whether the scalar offset takes part in the range check.
  if (scalar_offset < 0 || (scalar_offset && offset + 0ull + scalar_offset + bytes > unsigned(buffer[2])))
    fail("a load with a scalar offset relies on the range check");
  return inside ? aligned((const char*)address + scalar_offset, bytes) : nullptr;
}

template <class T>
T buffer_load(Vec<int, 4> buffer, unsigned offset, int scalar_offset) {
  T value = {};
  if (const void* from = buffer_address(buffer, offset, scalar_offset, sizeof value))
    __builtin_memcpy(&value, from, sizeof value);
  return value;
}

// Gives every lane a function of all lanes' values.
template <class T, class Result, Result combine(const T* values, int lane)>
Result across_lanes(T value) {
  struct Lane {
    T value;
    Result result;
  } lane = {value};
  meet(
      [](void* const* lanes) {
        T values[WAVE_SIZE];
        for (int i = 0; i < WAVE_SIZE; i++) values[i] = ((Lane*)lanes[i])->value;
        for (int i = 0; i < WAVE_SIZE; i++) ((Lane*)lanes[i])->result = combine(values, i);
      },
      &lane);
  return lane.result;
}

static int first_lane(const int* values, int lane) {
  if (values[lane] != values[0]) fail("the lanes of a wave disagree about a scalar");
  return values[0];
}
static unsigned long long ballot(const bool* values, int) {
  unsigned long long mask = 0;
  for (int i = 0; i < WAVE_SIZE; i++) mask |= (unsigned long long)values[i] << i;
  return mask;
}
// Each 16 lanes have read a matrix of 4 x 16, by rows. Each gets a column.
static Vec<short, 4> column(const Vec<short, 4>* rows, int lane) {
  Vec<short, 4> own;
  for (int row = 0; row < 4; row++) own[row] = rows[lane / 16 * 16 + 4 * row + lane % 16 / 4][lane % 4];
  return own;
}

// With x = lane % 16 and g = lane / 16, element e of a lane holds A[x][k(g, e)], B[k(g, e)][x] and C[row(g, e)][x].
template <class T, class U, int K, int k(int, int), int row(int, int), class Operand, class Sums>
Sums matrix(Operand a, Operand b, Sums c) {
  typedef decltype(operand(T())) Sum;
  enum { OWN = sizeof a / sizeof(T), SUMS = sizeof c / sizeof(Sum), DISTINCT = 16 * K / OWN };
  struct Lane {
    T a[OWN];
    U b[OWN];
    Sum c[SUMS];
  } lane;
  __builtin_memcpy(lane.a, &a, sizeof a), __builtin_memcpy(lane.b, &b, sizeof b),
      __builtin_memcpy(lane.c, &c, sizeof c);
  meet(
      [](void* const* lanes) {
        Sum A[16][K], B[K][16], C[16][16];
        for (int i = 0; i < WAVE_SIZE; i++) {
          const Lane& l = *(Lane*)lanes[i];
          if (i >= DISTINCT && __builtin_memcmp(&l, lanes[i - DISTINCT], sizeof l.a + sizeof l.b))
            fail("the halves of a wave hold different matrix operands");
          for (int e = 0; e < OWN; e++)
            A[i % 16][k(i / 16, e)] = operand(l.a[e]), B[k(i / 16, e)][i % 16] = operand(l.b[e]);
          for (int e = 0; e < SUMS; e++) C[row(i / 16, e)][i % 16] = l.c[e];
        }
        multiply_add(C, A, B);
        for (int i = 0; i < WAVE_SIZE; i++)
          for (int e = 0; e < SUMS; e++) ((Lane*)lanes[i])->c[e] = C[row(i / 16, e)][i % 16];
      },
      &lane);
  __builtin_memcpy(&c, lane.c, sizeof c);
  return c;
}

static int by_element(int, int e) { return e; }
static int by_group(int g, int) { return g; }
static int runs_of_2(int g, int e) { return 2 * g + e; }
static int runs_of_4(int g, int e) { return 4 * g + e; }
static int runs_of_8(int g, int e) { return 8 * g + e; }
static int runs_of_16(int g, int e) { return 16 * g + e; }
static int every_2nd(int g, int e) { return 2 * e + g; }
static int every_4th(int g, int e) { return 4 * e + g; }
static int two_runs_of_4(int g, int e) { return 8 * (e / 4) + 4 * g + e % 4; }

}  // namespace host

#define MATRIX(name, T, Operand, Sums, K, k, row, ...)                       \
  static Sums emulated_##name(Operand a, Operand b, Sums c, ##__VA_ARGS__) { \
    return host::matrix<T, T, K, host::k, host::row>(a, b, c);               \
  }
#define VEC(T, N) host::Vec<T, N>

enum { FNUZ = GFX == 0x942 };
// The 8-bit instructions are templates, so that a kernel which uses none does not pay for compiling them.
template <int A, int B>
host::Vec<float, 4> emulated_mfma_f8(long long a, long long b, host::Vec<float, 4> c, int, int, int) {
  return host::matrix<host::Float8<A, FNUZ>, host::Float8<B, FNUZ>, 32, host::runs_of_8, host::runs_of_4>(a, b, c);
}
template <int A, int B>
host::Vec<float, 8> emulated_wmma_f8(host::Vec<int, 2> a, host::Vec<int, 2> b, host::Vec<float, 8> c) {
  return host::matrix<host::Float8<A, false>, host::Float8<B, false>, 16, host::runs_of_8, host::runs_of_8>(a, b, c);
}
template <int K, int k(int, int), class Operand>
host::Vec<int, 4> emulated_mfma_i8(Operand a, Operand b, host::Vec<int, 4> c, int, int, int) {
  return host::matrix<signed char, signed char, K, k, host::runs_of_4>(a, b, c);
}
template <int k(int, int), int row(int, int), class Operand>
host::Vec<int, 8> emulated_wmma_iu8(bool signed_a, Operand a, bool signed_b, Operand b, host::Vec<int, 8> c, bool) {
  typedef signed char S;
  typedef unsigned char U;
  if (signed_a) return signed_b ? host::matrix<S, S, 16, k, row>(a, b, c) : host::matrix<S, U, 16, k, row>(a, b, c);
  return signed_b ? host::matrix<U, S, 16, k, row>(a, b, c) : host::matrix<U, U, 16, k, row>(a, b, c);
}

#if CDNA
MATRIX(mfma_f16, _Float16, VEC(_Float16, 4), VEC(float, 4), 16, runs_of_4, runs_of_4, int, int, int)
MATRIX(mfma_f32, float, float, VEC(float, 4), 4, by_group, runs_of_4, int, int, int)
#define __builtin_amdgcn_mfma_f32_16x16x16f16 emulated_mfma_f16
#define __builtin_amdgcn_mfma_f32_16x16x4f32 emulated_mfma_f32
#endif
#if GFX == 0x908
MATRIX(mfma_bf16, short, VEC(short, 2), VEC(float, 4), 8, runs_of_2, runs_of_4, int, int, int)
#define __builtin_amdgcn_mfma_f32_16x16x8bf16 emulated_mfma_bf16
#elif CDNA
MATRIX(mfma_bf16, short, VEC(short, 4), VEC(float, 4), 16, runs_of_4, runs_of_4, int, int, int)
MATRIX(mfma_f64, double, double, VEC(double, 4), 4, by_group, every_4th, int, int, int)
#define __builtin_amdgcn_mfma_f32_16x16x16bf16_1k emulated_mfma_bf16
#define __builtin_amdgcn_mfma_f64_16x16x4f64 emulated_mfma_f64
#endif
#if GFX == 0x942
MATRIX(mfma_xf32, host::TF32, VEC(float, 2), VEC(float, 4), 8, runs_of_2, runs_of_4, int, int, int)
#define __builtin_amdgcn_mfma_f32_16x16x8_xf32 emulated_mfma_xf32
#endif
#if GFX < 0x940
#define __builtin_amdgcn_mfma_i32_16x16x16i8 emulated_mfma_i8<16, host::runs_of_4, int>
#elif CDNA
#define __builtin_amdgcn_mfma_i32_16x16x32_i8 emulated_mfma_i8<32, host::runs_of_8, long long>
#endif
#if GFX == 0x950
MATRIX(mfma_wide_f16, _Float16, VEC(_Float16, 8), VEC(float, 4), 32, runs_of_8, runs_of_4, int, int, int)
template <class Operand>
host::Vec<float, 4> emulated_mfma_wide_bf16(Operand a, Operand b, host::Vec<float, 4> c, int, int, int) {
  return host::matrix<short, short, 32, host::runs_of_8, host::runs_of_4>(a, b, c);
}
#define __builtin_amdgcn_mfma_f32_16x16x32_f16 emulated_mfma_wide_f16
#define __builtin_amdgcn_mfma_f32_16x16x32_bf16 emulated_mfma_wide_bf16<host::Vec<short, 8>>
#define __builtin_amdgcn_mfma_i32_16x16x64_i8 emulated_mfma_i8<64, host::runs_of_16, host::Vec<int, 4>>
#define __bf16 short

namespace host {
enum { MXFP8_E4M3 = 0, MXFP8_E5M2 = 1, MXFP4 = 4 };

// One lane's part of a block-scaled operand. The lanes 16g to 16g + 15 give the scales of block g, for k / 32 = g.
struct Scaled {
  unsigned char bytes[32], scale;
  int format;

  int k(int g, int e) const { return format == MXFP4 ? 32 * g + e : 64 * (e / 16) + 16 * g + e % 16; }
  float element(int e) const {
    static const float e2m1[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6};
    if (format == MXFP4) return e2m1[bytes[e / 2] >> e % 2 * 4 & 15];
    return format == MXFP8_E4M3 ? operand(Float8<3, false>{bytes[e]}) : operand(Float8<2, false>{bytes[e]});
  }
  double factor() const { return scale == 0xff ? __builtin_nan("") : exp2(scale - 127.0); }
};
}  // namespace host

static inline host::Vec<float, 4> __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(
    host::Vec<int, 8> a, host::Vec<int, 8> b, host::Vec<float, 4> c, int format_a, int format_b, int byte_a,
    int scale_a, int byte_b, int scale_b) {
  struct Lane {
    host::Scaled sides[2];
    host::Vec<float, 4> c;
  } lane = {
      {{{}, (unsigned char)(scale_a >> 8 * byte_a), format_a}, {{}, (unsigned char)(scale_b >> 8 * byte_b), format_b}},
      c};
  __builtin_memcpy(lane.sides[0].bytes, &a, sizeof a), __builtin_memcpy(lane.sides[1].bytes, &b, sizeof b);
  host::meet(
      [](void* const* lanes) {
        double values[2][16][128];
        for (int side = 0; side < 2; side++)
          for (int i = 0; i < WAVE_SIZE; i++) {
            const host::Scaled& own = ((Lane*)lanes[i])->sides[side];
            double factors[4];
            for (int g = 0; g < 4; g++) factors[g] = ((Lane*)lanes[16 * g + i % 16])->sides[side].factor();
            for (int e = 0; e < 32; e++)
              values[side][i % 16][own.k(i / 16, e)] = own.element(e) * factors[own.k(i / 16, e) / 32];
          }
        for (int i = 0; i < WAVE_SIZE; i++)
          for (int e = 0; e < 4; e++) {
            double sum = ((Lane*)lanes[i])->c[e];
            for (int k = 0; k < 128; k++) sum += values[0][4 * (i / 16) + e][k] * values[1][i % 16][k];
            ((Lane*)lanes[i])->c[e] = sum;
          }
      },
      &lane);
  return lane.c;
}

// v_cvt_pk_bf16_f32 rounds to the nearest, and a tie to the even neighbour.
static inline short emulated_cvt_bf16(float x) {
  unsigned bits;
  __builtin_memcpy(&bits, &x, sizeof x);
  const unsigned low = bits & 0xffff, high = bits >> 16;
  return x != x ? high | 0x40 : high + (low > 0x8000 || (low == 0x8000 && high % 2));
}

static inline host::Vec<short, 4> __builtin_amdgcn_ds_read_tr16_b64_v4i16(host::Vec<short, 4>* address) {
  host::Vec<short, 4> own;
  __builtin_memcpy(&own, host::aligned(address, sizeof own), sizeof own);
  return host::across_lanes<host::Vec<short, 4>, host::Vec<short, 4>, host::column>(own);
}

// A load to the LDS makes its destination NaN at once, and lands as late as it may: at the wave's vmcnt(0).
static inline void buffer_load_lds(host::Vec<int, 4> buffer, void* shared, int bytes, unsigned offset,
                                   int scalar_offset, int, int) {
  host::Fiber& f = *host::group->fiber;
  const int place = host::across_lanes<int, int, host::first_lane>((unsigned char*)shared - host::group->shared);
  void* to = host::aligned(host::group->shared + place + f.thread.x % WAVE_SIZE * bytes, bytes);
  if (f.last_copy - f.first_copy == f.MAX_COPIES) host::fail("too many asynchronous copies are pending");
  f.copies[f.last_copy++ % f.MAX_COPIES] = {to, host::buffer_address(buffer, offset, scalar_offset, bytes), bytes};
  __builtin_memset(to, 0xff, bytes);
}
#endif
#if GFX == 0x942 || GFX == 0x950
#define __builtin_amdgcn_mfma_f32_16x16x32_fp8_fp8 emulated_mfma_f8<3, 3>
#define __builtin_amdgcn_mfma_f32_16x16x32_fp8_bf8 emulated_mfma_f8<3, 2>
#define __builtin_amdgcn_mfma_f32_16x16x32_bf8_fp8 emulated_mfma_f8<2, 3>
#define __builtin_amdgcn_mfma_f32_16x16x32_bf8_bf8 emulated_mfma_f8<2, 2>
#elif RDNA2  // whose packed dot products stay within a lane
static float emulated_fdot2(VEC(_Float16, 2) a, VEC(_Float16, 2) b, float c, bool) {
  return float(a[0]) * float(b[0]) + float(a[1]) * float(b[1]) + c;
}
template <class Byte>
int emulated_dot4(int a, int b, int c, bool) {
  unsigned sum = c;
  for (int shift = 0; shift < 32; shift += 8) sum += Byte(a >> shift) * Byte(b >> shift);
  return sum;
}
#define __builtin_amdgcn_fdot2 emulated_fdot2
#define __builtin_amdgcn_sdot4 emulated_dot4<signed char>
#define __builtin_amdgcn_udot4 emulated_dot4<unsigned char>
#elif RDNA3
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32 \
  emulated_wmma_iu8<host::by_element, host::every_2nd, host::Vec<int, 4>>
MATRIX(wmma_f16, _Float16, VEC(_Float16, 16), VEC(float, 8), 16, by_element, every_2nd)
MATRIX(wmma_bf16, short, VEC(short, 16), VEC(float, 8), 16, by_element, every_2nd)
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32 emulated_wmma_f16
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32 emulated_wmma_bf16
#elif RDNA4
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12 \
  emulated_wmma_iu8<host::runs_of_8, host::runs_of_8, host::Vec<int, 2>>
#define __builtin_amdgcn_wmma_f32_16x16x16_fp8_fp8_w32_gfx12 emulated_wmma_f8<3, 3>
#define __builtin_amdgcn_wmma_f32_16x16x16_fp8_bf8_w32_gfx12 emulated_wmma_f8<3, 2>
#define __builtin_amdgcn_wmma_f32_16x16x16_bf8_fp8_w32_gfx12 emulated_wmma_f8<2, 3>
#define __builtin_amdgcn_wmma_f32_16x16x16_bf8_bf8_w32_gfx12 emulated_wmma_f8<2, 2>
MATRIX(wmma_f16, _Float16, VEC(_Float16, 8), VEC(float, 8), 16, two_runs_of_4, runs_of_8)
MATRIX(wmma_bf16, short, VEC(short, 8), VEC(float, 8), 16, two_runs_of_4, runs_of_8)
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12 emulated_wmma_f16
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12 emulated_wmma_bf16
#endif

#define __builtin_amdgcn_sched_barrier(mask)
#define __builtin_amdgcn_sched_group_barrier(mask, count, pipeline)
#define __builtin_amdgcn_s_setprio(level)
#define __builtin_amdgcn_fence(order, scope)
#define __builtin_amdgcn_s_barrier __syncthreads
#define __builtin_amdgcn_readfirstlane host::across_lanes<int, int, host::first_lane>
#define __builtin_amdgcn_ballot_w32 host::across_lanes<bool, unsigned long long, host::ballot>
#define __builtin_amdgcn_ballot_w64 __builtin_amdgcn_ballot_w32

// On CDNA, vmcnt lies in bits 0-3 and 14-15 of the operand.
static inline void __builtin_amdgcn_s_waitcnt(int counts) {
  for (host::Fiber& f = *host::group->fiber; (counts & 0xc00f) == 0 && f.first_copy < f.last_copy;) f.land_copy();
}

#if !CDNA
#define __GFX10__
// Each lane reads the one that its four bits of the selectors name, in the other half of the wave.
static inline int __builtin_amdgcn_permlanex16(int, int x, unsigned first, unsigned last, bool, bool) {
  const int lane = threadIdx.x % 16;
  return __shfl_xor(x, 16 | (lane ^ ((lane < 8 ? first : last) >> lane % 8 * 4 & 15)));
}
#endif

// Kernels declare these with the names of LLVM's intrinsics.
#define __asm(intrinsic)
#define BUFFER_LOAD(bytes, ...)                                                                                      \
  static inline __VA_ARGS__ buffer_load_##bytes(host::Vec<int, 4> buffer, unsigned offset, int scalar_offset, int) { \
    return host::buffer_load<__VA_ARGS__>(buffer, offset, scalar_offset);                                            \
  }
BUFFER_LOAD(1, unsigned char)
BUFFER_LOAD(2, unsigned short)
BUFFER_LOAD(4, int)
BUFFER_LOAD(8, host::Vec<int, 2>)
BUFFER_LOAD(16, host::Vec<int, 4>)
