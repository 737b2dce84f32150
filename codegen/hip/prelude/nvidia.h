//: __builtin_memcpy
#define __builtin_memcpy memcpy
//: f16
struct f16 { u16 bits; };
//: from_f16
__device__ inline f32 from_f16(f16 x) {
  f32 y;
  asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x.bits));
  return y;
}
//: to_f16
__device__ inline f16 to_f16(f32 x) {
  f16 y;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y.bits) : "f"(x));
  return y;
}
//: to_bf16
__device__ inline bf16 to_bf16(f32 x) {
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, 0f00000000, %1;" : "=r"(pair) : "f"(x));
  return {u16(pair)};
}
//: minimum
template <class T> __device__ inline T minimum(T a, T b) { return a < b || a != a ? a : b; }
__device__ inline f32 minimum(f32 a, f32 b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
//: maximum
template <class T> __device__ inline T maximum(T a, T b) { return a > b || a != a ? a : b; }
__device__ inline f32 maximum(f32 a, f32 b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
//: fast_exp2
__device__ inline f64 fast_exp2(f64 x) { return exp2(x); }
__device__ inline f32 fast_exp2(f32 x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
//: fast_rcp
__device__ inline f64 fast_rcp(f64 x) { return 1 / x; }
__device__ inline f32 fast_rcp(f32 x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
//: Vector

// Vector<N> moves N bytes in one instruction.
template <int N> struct Vector;
template <> struct Vector<2> { typedef u16 type; };
template <> struct Vector<4> { typedef u32 type; };
template <> struct Vector<8> { typedef uint2 type; };
template <> struct Vector<16> { typedef uint4 type; };
//: shuffle_xor
template <class T> __device__ inline T shuffle_xor(T x, int lanes) { return __shfl_xor_sync(~0u, x, lanes); }
//: dynamic_shared

__device__ inline u8* dynamic_shared() {
  extern __shared__ __align__(128) u8 bytes[];
  return bytes;
}
//: copy_async

// Starts to copy N elements, or zeros, from global to shared memory.
template <int N, class T> __device__ inline void copy_async(T* shared, const T* global, bool valid) {
  constexpr int bytes = N * sizeof(T);
  const u32 to = __cvta_generic_to_shared(shared), read = valid ? bytes : 0;
  if constexpr (bytes == 16) asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(global), "r"(read) : "memory");
  else asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(to), "l"(global), "r"(read), "n"(bytes) : "memory");
}
//: commit_copies
__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
//: wait_copies
template <int Pending> __device__ inline void wait_copies() { asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory"); }
//: load_matrix

// Reads N blocks of 8x8 values. Each lane names one line of one block.
template <int N, bool Transpose, class T> __device__ inline void load_matrix(T* regs, const T* line) {
  const u32 from = __cvta_generic_to_shared(line);
  u32 r[4];
#define LDMATRIX(shape, list, ...) asm volatile("ldmatrix.sync.aligned.m8n8." shape ".shared.b16 " list ";" : __VA_ARGS__ : "r"(from) : "memory")
  if constexpr (N == 2 && Transpose) LDMATRIX("x2.trans", "{%0, %1}, [%2]", "=r"(r[0]), "=r"(r[1]));
  else if constexpr (N == 2) LDMATRIX("x2", "{%0, %1}, [%2]", "=r"(r[0]), "=r"(r[1]));
  else if constexpr (Transpose) LDMATRIX("x4.trans", "{%0, %1, %2, %3}, [%4]", "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]));
  else LDMATRIX("x4", "{%0, %1, %2, %3}, [%4]", "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]));
#undef LDMATRIX
  __builtin_memcpy(regs, r, 4 * N);
}
