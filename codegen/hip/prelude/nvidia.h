//: __builtin_memcpy
#define __builtin_memcpy memcpy
//: f16
struct f16 {
  u16 bits;
};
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
  bf16 y;  // ptxas merges two of these into one instruction
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y.bits) : "f"(x));
  return y;
}
//: and_or
__device__ inline i32 and_or(i32 x, i32 mask, i32 bits) {  // from C, two constants would take two instructions
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(x) : "r"(mask), "r"(bits));
  return x;
}
//: permute_bytes
__device__ inline i32 permute_bytes(i32 first, i32 second, i32 selector) {
  return __byte_perm(first, second, selector);
}
//: packed_fma_f16
__device__ inline i32 packed_fma_f16(i32 x, i32 y, i32 z) {
  asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(x) : "r"(y), "r"(z));
  return x;
}
//: packed_fma_bf16
__device__ inline i32 packed_fma_bf16(i32 x, i32 y, i32 z) {
  asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(x) : "r"(y), "r"(z));
  return x;
}
//: pack_halves_f16
__device__ inline i32 pack_halves_f16(f32 low, f32 high) {
  i32 both;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
  return both;
}
//: pack_halves_bf16
__device__ inline i32 pack_halves_bf16(f32 low, f32 high) {
  i32 both;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
  return both;
}
//: minimum
template <class T>
__device__ inline T minimum(T a, T b) {
  return a < b || a != a ? a : b;
}
// It selects by a mask, since ptxas 13.0 goes wrong when it merges other instructions into a VIMNMX.
__device__ inline i32 minimum(i32 a, i32 b) {
  asm("{.reg .b32 m, d; set.lt.u32.s32 m, %0, %1; xor.b32 d, %0, %1; and.b32 d, d, m; xor.b32 %0, %1, d;}"
      : "+r"(a)
      : "r"(b));
  return a;
}
__device__ inline f32 minimum(f32 a, f32 b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
//: maximum
template <class T>
__device__ inline T maximum(T a, T b) {
  return a > b || a != a ? a : b;
}
// It selects by a mask, since ptxas 13.0 goes wrong when it merges other instructions into a VIMNMX.
__device__ inline i32 maximum(i32 a, i32 b) {
  asm("{.reg .b32 m, d; set.gt.u32.s32 m, %0, %1; xor.b32 d, %0, %1; and.b32 d, d, m; xor.b32 %0, %1, d;}"
      : "+r"(a)
      : "r"(b));
  return a;
}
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
template <int N>
struct Vector;
template <>
struct Vector<2> {
  typedef u16 type;
};
template <>
struct Vector<4> {
  typedef u32 type;
};
template <>
struct Vector<8> {
  typedef uint2 type;
};
template <>
struct Vector<16> {
  typedef uint4 type;
};
//: copy_registers
// Of a memcpy from one array of structs to another, NVRTC 13.0 may copy only the first element.
template <int N, class T>
__device__ inline void copy_registers(T* to, const T* from) {
  if constexpr (N == 1) {
    *to = *from;
  } else {
    typename Vector<N * sizeof(T)>::type words;
    memcpy(&words, from, sizeof words);
    memcpy(to, &words, sizeof words);
  }
}
//: evict_first
__device__ inline u64 evict_first() {
  u64 policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  return policy;
}
//: load_once

// Loads 16 bytes whose line L2 may give up before any other. It fetches 256 at a time, which suits the memory.
template <int N, class T>
__device__ inline void load_once(T* regs, const T* memory, bool valid = true) {
  uint4 v = {};
  if (valid)
    asm volatile("ld.global.L2::cache_hint.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "l"(__cvta_generic_to_global(memory)), "l"(evict_first()));
  memcpy(regs, &v, sizeof v);
}
//: add_atomically
__device__ inline void add_atomically(f32* total, f32 x) { atomicAdd(total, x); }
//: shuffle_xor
template <int Lanes, class T>
__device__ inline T shuffle_xor(T x) {
  return __shfl_xor_sync(~0u, x, Lanes);
}
//: dynamic_shared

__device__ inline u8* dynamic_shared() {
  extern __shared__ __align__(1024) u8 bytes[];
  return bytes;
}
//: cp_async

// Starts to copy N elements, or zeros, from global to shared memory.
template <int N, class T>
__device__ inline void cp_async(T* shared, const T* global, bool valid) {
  constexpr int bytes = N * sizeof(T);
  const u32 to = __cvta_generic_to_shared(shared), read = valid ? bytes : 0;
  if constexpr (bytes == 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(global), "r"(read) : "memory");
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(to), "l"(global), "r"(read), "n"(bytes)
                 : "memory");
}
//: cp_async_commit
__device__ inline void cp_async_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }
//: cp_async_wait
template <int Pending>
__device__ inline void cp_async_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}
//: ldmatrix

// Reads N blocks of 8x8 values. Each lane names one line of one block.
template <int N, bool Transpose, class T>
__device__ inline void ldmatrix(T* regs, const T* line) {
  const u32 from = __cvta_generic_to_shared(line);
  u32 r[4];
#define LDMATRIX(shape, list, ...) \
  asm volatile("ldmatrix.sync.aligned.m8n8." shape ".shared.b16 " list ";" : __VA_ARGS__ : "r"(from) : "memory")
  if constexpr (N == 2 && Transpose)
    LDMATRIX("x2.trans", "{%0, %1}, [%2]", "=r"(r[0]), "=r"(r[1]));
  else if constexpr (N == 2)
    LDMATRIX("x2", "{%0, %1}, [%2]", "=r"(r[0]), "=r"(r[1]));
  else if constexpr (Transpose)
    LDMATRIX("x4.trans", "{%0, %1, %2, %3}, [%4]", "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]));
  else
    LDMATRIX("x4", "{%0, %1, %2, %3}, [%4]", "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]));
#undef LDMATRIX
  __builtin_memcpy(regs, r, 4 * N);
}
//: matrix_descriptor

// Builds wgmma's matrix descriptor (PTX ISA, "Matrix Descriptor Format"). In units of 16 bytes, it holds the start in
// bits 0-13, the distance between panels in bits 16-29, and that between sets of eight lines in bits 32-45. Bits 62-63
// give the swizzle.
template <int LineBytes, int PanelBytes, class T>
__device__ inline u64 matrix_descriptor(const T* shared, int offset) {
  constexpr u32 high = LineBytes / 2 | (LineBytes == 128 ? 1u : LineBytes == 64 ? 2u : 3u) << 30;
  return u64(high) << 32 | ((u32(__cvta_generic_to_shared(shared)) & 0x3ffff) / 16 + (PanelBytes / 16 << 16) +
                            u32(offset) / (16 / sizeof(T)));
}
//: fence_registers

// Keeps the compiler from moving reads and writes of registers past this point.
template <int N>
__device__ inline void fence_registers(f32 (&regs)[N]) {
#pragma unroll
  for (int i = 0; i < N; ++i) asm volatile("" : "+f"(regs[i])::"memory");
}
template <int N>
__device__ inline void fence_registers(i32 (&regs)[N]) {
#pragma unroll
  for (int i = 0; i < N; ++i) asm volatile("" : "+r"(regs[i])::"memory");
}
template <class T, int N>
__device__ inline void fence_registers(T (&regs)[N]) {
#pragma unroll
  for (int i = 0; i < N; i += 2) {
    u32 pair;
    __builtin_memcpy(&pair, regs + i, sizeof pair);
    asm volatile("" : "+r"(pair)::"memory");
    __builtin_memcpy(regs + i, &pair, sizeof pair);
  }
}
//: wgmma_fence
__device__ inline void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
//: wgmma_commit
__device__ inline void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
//: wgmma_wait
template <int Pending>
__device__ inline void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}
//: fence_proxy_async
__device__ inline void fence_proxy_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
//: launch_dependents
__device__ inline void launch_dependents() { asm volatile("griddepcontrol.launch_dependents;"); }
//: grid_dependency_wait
__device__ inline void grid_dependency_wait() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
//: TensorMap
struct alignas(64) TensorMap {
  u64 opaque[16];
};
//: mbarrier_init
__device__ inline void mbarrier_init(i64* mbarrier, u32 count) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(u32(__cvta_generic_to_shared(mbarrier))), "r"(count)
               : "memory");
}
//: mbarrier_arrive
__device__ inline void mbarrier_arrive(i64* mbarrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(u32(__cvta_generic_to_shared(mbarrier))) : "memory");
}
//: cp_async_mbarrier_arrive
__device__ inline void cp_async_mbarrier_arrive(i64* mbarrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(u32(__cvta_generic_to_shared(mbarrier)))
               : "memory");
}
//: mbarrier_arrive_cluster
__device__ inline void mbarrier_arrive_cluster(i64* mbarrier, u32 member) {
  asm volatile(
      "{.reg .b32 there; mapa.shared::cluster.u32 there, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [there];}" ::
          "r"(u32(__cvta_generic_to_shared(mbarrier))),
      "r"(member)
      : "memory");
}
//: cluster_barrier
__device__ inline void cluster_barrier() {
  asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::
                   : "memory");
}
//: in_cluster
template <class T>
__device__ inline T* in_cluster(T* shared, u32 member) {
  asm("mapa.u64 %0, %0, %1;" : "+l"(shared) : "r"(member));
  return shared;
}
//: warp_group_index
// The shuffle shows the compiler that the lanes agree.
template <int Threads>
__device__ inline int warp_group_index() {
  return __shfl_sync(~0u, threadIdx.x / Threads, 0);
}
//: warp_group_barrier
template <int Threads>
__device__ inline void warp_group_barrier(int warp_group) {
  asm volatile("bar.sync %0, %1;" ::"r"(warp_group + 1), "n"(Threads) : "memory");
}
//: setmaxnreg_dec
template <int Left>
__device__ inline void setmaxnreg_dec() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Left));
}
//: setmaxnreg_inc
template <int All>
__device__ inline void setmaxnreg_inc() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(All));
}
//: mbarrier_arrive_expect_tx
__device__ inline void mbarrier_arrive_expect_tx(i64* mbarrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(u32(__cvta_generic_to_shared(mbarrier))),
               "r"(bytes)
               : "memory");
}
//: mbarrier_wait
__device__ inline void mbarrier_wait(i64* mbarrier, u32 phase) {
  asm volatile(
      "{.reg .pred done; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra AGAIN;}" ::"r"(
          u32(__cvta_generic_to_shared(mbarrier))),
      "r"(phase)
      : "memory");
}
//: tma_load

template <int Rank, int Multicast, bool Once = false>
__device__ inline void tma_load(void* shared, const TensorMap* tensor, i64* mbarrier, i32 a, i32 b, i32 c = 0,
                                i32 d = 0, i32 e = 0) {
  const u32 to = __cvta_generic_to_shared(shared), done = __cvta_generic_to_shared(mbarrier);
#define START(rank, kind, list, mask)                                                                          \
  asm volatile("cp.async.bulk.tensor." rank ".shared::cluster.global.mbarrier::complete_tx::bytes" kind        \
               " [%0], [%1, " list "], [%2]" mask ";" ::"r"(to),                                               \
               "l"(tensor), "r"(done), "r"(a), "r"(b), "r"(c), "r"(d), "r"(e), "h"(u16((1 << Multicast) - 1)), \
               "l"(Once ? evict_first() : 0)                                                                   \
               : "memory")
#define COPY(rank, list)                              \
  if constexpr (Multicast > 1)                        \
    START(rank, ".multicast::cluster", list, ", %8"); \
  else if constexpr (Once)                            \
    START(rank, ".L2::cache_hint", list, ", %9");     \
  else                                                \
    START(rank, "", list, "")
  if constexpr (Rank == 2)
    COPY("2d", "{%3, %4}");
  else if constexpr (Rank == 3)
    COPY("3d", "{%3, %4, %5}");
  else if constexpr (Rank == 4)
    COPY("4d", "{%3, %4, %5, %6}");
  else
    COPY("5d", "{%3, %4, %5, %6, %7}");
#undef COPY
#undef START
}
//: tma_load_im2col

// The place is a coordinate along each axis, and then an offset along each but the first and the last.
template <int Rank, int Multicast, class... Place>
__device__ inline void tma_load_im2col(void* shared, const TensorMap* tensor, i64* mbarrier, Place... place) {
  const u32 to = __cvta_generic_to_shared(shared), done = __cvta_generic_to_shared(mbarrier);
  const i32 at[8] = {i32(place)...};
#define START(rank, kind, list, offsets, mask)                                                                         \
  asm volatile("cp.async.bulk.tensor." rank ".shared::cluster.global.im2col.mbarrier::complete_tx::bytes" kind         \
               " [%0], [%1, " list "], [%2], " offsets mask ";" ::"r"(to),                                             \
               "l"(tensor), "r"(done), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]), "h"(u16(at[Rank])), \
               "h"(u16(at[Rank + 1])), "h"(u16(at[Rank + 2])), "h"(u16((1 << Multicast) - 1))                          \
               : "memory")
#define COPY(rank, list, offsets)                               \
  if constexpr (Multicast > 1)                                  \
    START(rank, ".multicast::cluster", list, offsets, ", %11"); \
  else                                                          \
    START(rank, "", list, offsets, "")
  if constexpr (Rank == 3)
    COPY("3d", "{%3, %4, %5}", "{%8}");
  else if constexpr (Rank == 4)
    COPY("4d", "{%3, %4, %5, %6}", "{%8, %9}");
  else
    COPY("5d", "{%3, %4, %5, %6, %7}", "{%8, %9, %10}");
#undef COPY
#undef START
}
