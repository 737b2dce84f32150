//: i32x2
typedef i32 i32x2 __attribute__((vector_size(8)));
//: i32x4
typedef i32 i32x4 __attribute__((vector_size(16)));
//: IN_LDS
#ifdef __AMDGCN__
#define IN_LDS __attribute__((address_space(3)))
#else
#define IN_LDS
#endif
//: convert_bf16
__device__ inline bf16 to_bf16(f32 x) {
#ifdef __AMDGCN__
  return bit_cast<bf16>(__bf16(x));
#else
  return bit_cast<bf16>(emulated_cvt_bf16(x));
#endif
}
//: high_half
template <class T>
__device__ inline bf16 high_half(T x) {
  return {u16(bit_cast<u32>(x) >> 16)};
}
//: buffer_descriptor

// Describes so many bytes from an element of an array on. All lanes of a wave give the same.
template <i32 Format, class T>
__device__ inline i32x4 buffer_descriptor(const T* memory, i64 first, i32 bytes) {
  const u64 address = u64(memory) + u64(first) * sizeof(T);
  return i32x4{i32(address), i32(address >> 32), bytes, Format};
}
//: buffer_offset

// The hardware reads zeros at an offset beyond a descriptor's bytes, so a guard needs no branch.
template <class T>
__device__ inline u32 buffer_offset(i32 index, bool valid) {
  return valid ? u32(index) * u32(sizeof(T)) : 0x80000000u;
}
//: load_once

// Sets the load's nt bit.
template <int N, class T>
__device__ inline void load_once(T* regs, const T* memory, bool valid) {
#ifdef __AMDGCN__
  typename Vector<N * sizeof(T)>::type v = {};
  if (valid) v = __builtin_nontemporal_load((const decltype(v)*)memory);
  __builtin_memcpy(regs, &v, sizeof v);
#else
  load<N>(regs, memory, valid);
#endif
}
//: buffer_load

__device__ u8 buffer_load_1(i32x4, u32, i32, i32) __asm("llvm.amdgcn.raw.buffer.load.i8");
__device__ u16 buffer_load_2(i32x4, u32, i32, i32) __asm("llvm.amdgcn.raw.buffer.load.i16");
__device__ i32 buffer_load_4(i32x4, u32, i32, i32) __asm("llvm.amdgcn.raw.buffer.load.i32");
__device__ i32x2 buffer_load_8(i32x4, u32, i32, i32) __asm("llvm.amdgcn.raw.buffer.load.v2i32");
__device__ i32x4 buffer_load_16(i32x4, u32, i32, i32) __asm("llvm.amdgcn.raw.buffer.load.v4i32");

template <int N, class T>
__device__ inline void buffer_load(T* regs, i32x4 buffer, i32 index, i32 scalar_index, bool valid) {
  const u32 offset = buffer_offset<T>(index, valid), scalar_offset = scalar_index * sizeof(T);
  const auto keep = [=](auto v) { __builtin_memcpy(regs, &v, sizeof v); };
  if constexpr (N * sizeof(T) == 1)
    keep(buffer_load_1(buffer, offset, scalar_offset, 0));
  else if constexpr (N * sizeof(T) == 2)
    keep(buffer_load_2(buffer, offset, scalar_offset, 0));
  else if constexpr (N * sizeof(T) == 4)
    keep(buffer_load_4(buffer, offset, scalar_offset, 0));
  else if constexpr (N * sizeof(T) == 8)
    keep(buffer_load_8(buffer, offset, scalar_offset, 0));
  else
    keep(buffer_load_16(buffer, offset, scalar_offset, 0));
}
//: buffer_load_to_lds

__device__ void buffer_load_lds(i32x4, IN_LDS void*, i32, u32, i32, i32, i32) __asm("llvm.amdgcn.raw.buffer.load.lds");

// Starts to copy N elements for each lane. They land in the order of the lanes, from the wave's one address on.
template <int N, class T>
__device__ inline void buffer_load_to_lds(T* shared, i32x4 buffer, i32 index, i32 scalar_index, bool valid) {
  buffer_load_lds(buffer, (IN_LDS void*)shared, N * sizeof(T), buffer_offset<T>(index, valid), scalar_index * sizeof(T),
                  0, 0);
}
//: load_transposed

// With __restrict__ the read has an alias scope. Without one, LLVM would first wait for every load to the LDS.
template <class T>
__device__ inline void load_transposed(T* __restrict__ regs, const T* __restrict__ shared) {
  typedef short i16x4 __attribute__((vector_size(8)));
  const i16x4 column = __builtin_amdgcn_ds_read_tr16_b64_v4i16((IN_LDS i16x4*)shared);
  __builtin_memcpy(regs, &column, sizeof column);
}
//: finish

// Keeps the instruction that computes a value from moving past this place.
template <class T>
__device__ inline void finish(T x) {
#ifdef __AMDGCN__
  asm volatile("" : : "v"(x));
#endif
}
//: phase_barrier

// The fences only keep the compiler from moving accesses. Those of a workgroup would also wait for global loads.
template <int WaitForShared>
__device__ inline void phase_barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_s_waitcnt(WaitForShared);
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
//: gather_half_waves

template <int N, class T>
__device__ inline void gather_half_waves(T* both, const T* own) {
  enum { WORDS = N * sizeof(T) / 4 };
  i32 mine[WORDS], ordered[2 * WORDS];
  __builtin_memcpy(mine, own, sizeof mine);
  const bool high = threadIdx.x & 16;
#pragma unroll
  for (int i = 0; i < WORDS; ++i) {
    const i32 theirs = shuffle_xor<16>(mine[i]);
    ordered[i] = high ? theirs : mine[i];
    ordered[WORDS + i] = high ? mine[i] : theirs;
  }
  __builtin_memcpy(both, ordered, sizeof ordered);
}
