//: __builtin_memcpy
//: u8
typedef unsigned char u8;
//: i8
typedef signed char i8;
//: i16
typedef short i16;
//: u16
typedef unsigned short u16;
//: i32
typedef int i32;
//: u32
typedef unsigned u32;
//: i64
typedef long long i64;
//: u64
typedef unsigned long long u64;
//: f32
typedef float f32;
//: f64
typedef double f64;
//: f8e4m3
typedef u8 f8e4m3;
//: f8e5m2
typedef u8 f8e5m2;
//: f8e8m0
typedef u8 f8e8m0;
//: f8e4m3fnuz
typedef u8 f8e4m3fnuz;
//: f8e5m2fnuz
typedef u8 f8e5m2fnuz;
//: f6e2m3
typedef u8 f6e2m3;
//: f6e3m2
typedef u8 f6e3m2;
//: f4e2m1
typedef u8 f4e2m1;
//: i4
typedef u8 i4;
//: bf16
struct bf16 {
  u16 bits;
};
//: bit_cast

template <class To, class From>
__device__ inline To bit_cast(From from) {
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}
//: word_at
__device__ inline i32 word_at(const void* bytes) {
  i32 word;
  __builtin_memcpy(&word, bytes, sizeof word);
  return word;
}
//: infinity
__device__ inline f32 infinity() { return bit_cast<f32>(0x7f800000u); }
//: quiet_nan
__device__ inline f32 quiet_nan() { return bit_cast<f32>(0x7fc00000u); }
//: from_bf16
__device__ inline f32 from_bf16(bf16 x) { return bit_cast<f32>(u32(x.bits) << 16); }
//: to_bf16
__device__ inline bf16 to_bf16(f32 x) {
  const u32 bits = bit_cast<u32>(x);
  return {u16(x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}
//: f16
typedef _Float16 f16;
//: from_f16
__device__ inline f32 from_f16(f16 x) { return f32(x); }
//: to_f16
__device__ inline f16 to_f16(f32 x) { return f16(x); }
//: pack_halves_f16
__device__ inline i32 pack_halves_f16(f32 low, f32 high) {
  const f16 halves[] = {to_f16(low), to_f16(high)};
  return word_at(halves);
}
//: pack_halves_bf16
__device__ inline i32 pack_halves_bf16(f32 low, f32 high) {
  const bf16 halves[] = {to_bf16(low), to_bf16(high)};
  return word_at(halves);
}
//: set_word
__device__ inline void set_word(void* halves, i32 word) { __builtin_memcpy(halves, &word, sizeof word); }
//: and_or
__device__ inline i32 and_or(i32 x, i32 mask, i32 bits) { return (x & mask) | bits; }
//: permute_bytes

// Each hexadecimal digit of the selector numbers a byte of the two words. v_perm_b32 takes a byte for each.
__device__ inline i32 permute_bytes(i32 first, i32 second, i32 selector) {
  const u32 spread = (selector & 0xf) | (selector & 0xf0) << 4 | (selector & 0xf00) << 8 | (selector & 0xf000) << 12;
  return __builtin_amdgcn_perm(second, first, spread);
}
//: packed_fma_f16
__device__ inline i32 packed_fma_f16(i32 x, i32 y, i32 z) {
#ifdef __AMDGCN__
  typedef f16 Pair __attribute__((ext_vector_type(2)));
  return bit_cast<i32>(__builtin_elementwise_fma(bit_cast<Pair>(x), bit_cast<Pair>(y), bit_cast<Pair>(z)));
#else
  return emulated_packed_fma(x, y, z, from_f16, to_f16);
#endif
}
//: packed_fma_bf16
__device__ inline i32 packed_fma_bf16(i32 x, i32 y, i32 z) { return emulated_packed_fma(x, y, z, from_bf16, to_bf16); }
//: round_to_odd

// Narrows so that rounding the result to 16 bits gives what rounding x would.
__device__ inline f32 round_to_odd(f64 x) {
  const f32 near = f32(x);
  return bit_cast<f32>((bit_cast<u32>(near) - (fabs(f64(near)) > fabs(x))) | (f64(near) != x));
}
//: saturate

// Truncates into [lo, hi], and takes NaN as 0. Fractions go that way too, or g++ 12 would keep the sign of their zero.
template <class T>
__device__ inline i32 saturate(T x, i32 lo, i32 hi) {
  return !(x <= T(-1) || x >= T(1)) ? 0 : x <= T(lo) ? lo : x >= T(hi) ? hi : i32(x);
}
//: saturate_i64
template <class T>
__device__ inline i64 saturate_i64(T x) {
  return !(x <= T(-1) || x >= T(1)) ? 0 : x <= T(-0x1p63) ? i64(1ull << 63) : x >= T(0x1p63) ? i64(~0ull >> 1) : i64(x);
}
//: shift_left
__device__ inline i32 shift_left(i32 a, i32 b) { return i32(u32(a) << b); }
__device__ inline i64 shift_left(i64 a, i64 b) { return i64(u64(a) << b); }
//: shift_right
__device__ inline i32 shift_right(i32 a, i32 b) { return i32(u32(a) >> b); }
__device__ inline i64 shift_right(i64 a, i64 b) { return i64(u64(a) >> b); }
//: minimum
template <class T>
__device__ inline T minimum(T a, T b) {
  return a < b || a != a ? a : b;
}
//: maximum
template <class T>
__device__ inline T maximum(T a, T b) {
  return a > b || a != a ? a : b;
}
//: fast_exp2
__device__ inline f64 fast_exp2(f64 x) { return exp2(x); }
__device__ inline f32 fast_exp2(f32 x) { return __builtin_amdgcn_exp2f(x); }
//: fast_rcp
__device__ inline f64 fast_rcp(f64 x) { return 1 / x; }
__device__ inline f32 fast_rcp(f32 x) { return __builtin_amdgcn_rcpf(x); }
//: wrapping_add
__device__ inline i32 wrapping_add(i32 a, i32 b) { return i32(u32(a) + u32(b)); }
__device__ inline i64 wrapping_add(i64 a, i64 b) { return i64(u64(a) + u64(b)); }
//: wrapping_sub
__device__ inline i32 wrapping_sub(i32 a, i32 b) { return i32(u32(a) - u32(b)); }
__device__ inline i64 wrapping_sub(i64 a, i64 b) { return i64(u64(a) - u64(b)); }
//: wrapping_mul
__device__ inline i32 wrapping_mul(i32 a, i32 b) { return i32(u32(a) * u32(b)); }
__device__ inline i64 wrapping_mul(i64 a, i64 b) { return i64(u64(a) * u64(b)); }
//: wrapping_neg
__device__ inline i32 wrapping_neg(i32 a) { return i32(0u - u32(a)); }
__device__ inline i64 wrapping_neg(i64 a) { return i64(u64(0) - u64(a)); }
//: wrapping_abs
__device__ inline i32 wrapping_abs(i32 a) { return a < 0 ? wrapping_neg(a) : a; }
__device__ inline i64 wrapping_abs(i64 a) { return a < 0 ? wrapping_neg(a) : a; }
//: wrapping_div
__device__ inline i32 wrapping_div(i32 a, i32 b) { return b == 0 ? 0 : b == -1 ? wrapping_neg(a) : a / b; }
__device__ inline i64 wrapping_div(i64 a, i64 b) { return b == 0 ? 0 : b == -1 ? wrapping_neg(a) : a / b; }
//: Vector

// Vector<N> moves N bytes in one instruction.
template <int N>
struct Vector {
  typedef u32 type __attribute__((vector_size(N), may_alias));
};
template <>
struct Vector<2> {
  typedef u16 type __attribute__((may_alias));
};
//: ALIGNED

// A vector's type is aligned already. To AMD's compiler, saying so again is one more use of the address, which keeps
// its constant part out of the instruction and takes a register.
#ifdef __AMDGCN__
#define ALIGNED(address, bytes) (address)
#else
#define ALIGNED __builtin_assume_aligned
#endif
//: copy_registers
template <int N, class T>
__device__ inline void copy_registers(T* to, const T* from) {
  __builtin_memcpy(to, from, N * sizeof(T));
}
//: load

template <int N, class T>
__device__ inline void load(T* regs, const T* memory, bool valid = true) {
  typedef typename Vector<N * sizeof(T)>::type V;
  V v = {};
  if (valid) v = *(const V*)ALIGNED(memory, sizeof v);
  __builtin_memcpy(regs, &v, sizeof v);
}
//: evict_first
//: load_once
template <int N, class T>
__device__ inline void load_once(T* regs, const T* memory, bool valid) {
  load<N>(regs, memory, valid);
}
//: launch_dependents
__device__ inline void launch_dependents() {}  // the emulator runs one kernel after another
//: grid_dependency_wait
__device__ inline void grid_dependency_wait() {}
//: store

template <int N, class T>
__device__ inline void store(T* memory, const T* regs) {
  typedef typename Vector<N * sizeof(T)>::type V;
  V v;
  __builtin_memcpy(&v, regs, sizeof v);
  *(V*)ALIGNED(memory, sizeof v) = v;
}
//: add_atomically

__device__ inline void add_atomically(f32* total, f32 x) {
#ifdef __AMDGCN__
  __hip_atomic_fetch_add(total, x, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
#else
  f32 old, sum;
  __atomic_load(total, &old, __ATOMIC_RELAXED);
  do sum = old + x;
  while (!__atomic_compare_exchange(total, &old, &sum, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
#endif
}
//: shuffle_xor

// Reads the lane whose number differs by one bit: by DPP where that has such a pattern, and otherwise through the LDS's
// crossbar.
template <int Lanes, class T>
__device__ inline T shuffle_xor(T x) {
  i32 words[sizeof x / 4];
  __builtin_memcpy(words, &x, sizeof x);
  for (i32& w : words)
    if constexpr (Lanes == 1 || Lanes == 2 || Lanes == 8)
      w = __builtin_amdgcn_mov_dpp(w, Lanes == 1 ? 0xb1 : Lanes == 2 ? 0x4e : 0x128, 15, 15, true);
#if defined(__GFX10__) || defined(__GFX11__) || defined(__GFX12__)
    else if constexpr (Lanes == 16)
      w = __builtin_amdgcn_permlanex16(w, w, 0x76543210, 0xfedcba98, false, false);
#endif
    else if constexpr (Lanes < 32)
      w = __builtin_amdgcn_ds_swizzle(w, Lanes << 10 | 31);
    else
      w = __shfl_xor(w, Lanes);
  __builtin_memcpy(&x, words, sizeof x);
  return x;
}
//: fast_div

// Divides a number below 2^31 by a run-time size. The divider holds a multiplier, and above that a shift: see
// Granlund and Montgomery, "Division by Invariant Integers using Multiplication", 1994.
__device__ inline i32 fast_div(i32 x, i64 divider) {
  return (u32(u64(u32(x)) * u32(divider) >> 32) + u32(x)) >> i32(divider >> 32);
}
//: fast_mod
__device__ inline i32 fast_mod(i32 x, i32 size, i64 divider) { return x - fast_div(x, divider) * size; }
//: wide_div
__device__ inline i64 wide_div(i64 x, i64 size) { return size > 0 ? i64(u64(x) / u64(size)) : x; }
//: wide_mod
__device__ inline i64 wide_mod(i64 x, i64 size) { return x - wide_div(x, size) * size; }
