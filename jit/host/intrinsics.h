// Binds AMDGPU intrinsics and the device library to the emulator. An intrinsic gets the address of its
// result, and then those of its arguments.
#define BIND extern "C" void

extern "C" unsigned char* emulated_lds() { return host::group->shared; }
BIND emulated_workitem_id_x(unsigned* id) { *id = threadIdx.x; }
BIND emulated_workgroup_id_x(unsigned* id) { *id = blockIdx.x; }
BIND emulated_s_barrier(void*) { __syncthreads(); }
BIND emulated_exp2_f32(float* y, const float* x) { *y = exp2f(*x); }
BIND emulated_rcp_f32(float* y, const float* x) { *y = 1 / *x; }

// A lane names the one that it reads by four times its number, modulo the wave.
BIND emulated_ds_bpermute(int* y, const unsigned* address, const int* x) {
  *y = __shfl_xor(*x, (*address / 4 ^ threadIdx.x) % WAVE_SIZE);
}

BIND emulated_update_dpp_i32(int* y, void*, const int* x, const int* control) {
  *y = emulated_mov_dpp(*x, *control, 15, 15, true);
}
BIND emulated_ds_swizzle(int* y, const int* x, const int* pattern) { *y = emulated_ds_swizzle(*x, *pattern); }
BIND emulated_perm(unsigned* y, const unsigned* high, const unsigned* low, const unsigned* selector) {
  *y = emulated_perm(*high, *low, *selector);
}
BIND emulated_sched_barrier(void*) {}
BIND emulated_sched_group_barrier(void*) {}
BIND emulated_s_setprio(void*) {}
BIND emulated_s_waitcnt(void*, const int* counts) { __builtin_amdgcn_s_waitcnt(*counts); }
BIND emulated_readfirstlane(int* y, const int* x) { *y = __builtin_amdgcn_readfirstlane(*x); }
BIND emulated_ballot_i32(unsigned* y, const char* x) { *y = __builtin_amdgcn_ballot_w32(*x & 1); }
BIND emulated_ballot_i64(unsigned long long* y, const char* x) { *y = __builtin_amdgcn_ballot_w64(*x & 1); }
#if !CDNA
BIND emulated_permlanex16(int* y, void*, const int* x, const unsigned* first, const unsigned* last) {
  *y = __builtin_amdgcn_permlanex16(0, *x, *first, *last, false, false);
}
#endif
#if GFX == 0x950
BIND emulated_cvt_pk_bf16_f32(short* y, const float* x) { *y = emulated_cvt_bf16(*x); }
BIND emulated_ds_read_tr16_b64_v4i16(host::Vec<short, 4>* y, host::Vec<short, 4>** address) {
  *y = __builtin_amdgcn_ds_read_tr16_b64_v4i16(*address);
}
BIND emulated_raw_buffer_load_lds(void*, const host::Vec<int, 4>* buffer, void** shared, const int* bytes,
                                  const unsigned* offset, const int* scalar_offset) {
  buffer_load_lds(*buffer, *shared, *bytes, *offset, *scalar_offset, 0, 0);
}
#endif

#define BIND_LOAD(suffix, ...)                                                                                    \
  BIND emulated_raw_buffer_load_##suffix(__VA_ARGS__* y, const host::Vec<int, 4>* buffer, const unsigned* offset, \
                                         const int* scalar_offset) {                                              \
    *y = host::buffer_load<__VA_ARGS__>(*buffer, *offset, *scalar_offset);                                        \
  }
BIND_LOAD(i8, char)
BIND_LOAD(i16, short)
BIND_LOAD(i32, int)
BIND_LOAD(v2i32, host::Vec<int, 2>)
BIND_LOAD(v4i32, host::Vec<int, 4>)
#define OCML(name)                                                     \
  extern "C" float __ocml_##name##_f32(float x) { return name##f(x); } \
  extern "C" double __ocml_##name##_f64(double x) { return name(x); }
OCML(exp)
OCML(exp2)
OCML(expm1)
OCML(log)
OCML(log1p)
OCML(rsqrt)
OCML(erf)
OCML(sin)
OCML(cos)
OCML(tan)
OCML(tanh)

template <class Sums, class Operand, class... Modifiers>
void forward(Sums (*builtin)(Operand, Operand, Sums, Modifiers...), void* d, void* a, void* b, void* c) {
  *(Sums*)d = builtin(*(Operand*)a, *(Operand*)b, *(Sums*)c, Modifiers()...);
}
template <class Sums, class Operand>
void forward(Sums (*builtin)(bool, Operand, bool, Operand, Sums, bool), void* d, void* signed_a, void* a,
             void* signed_b, void* b, void* c) {
  *(Sums*)d = builtin(*(char*)signed_a & 1, *(Operand*)a, *(char*)signed_b & 1, *(Operand*)b, *(Sums*)c, false);
}

// The matrix intrinsics that a module uses are bound after this file, with these.
#define BIND_MATRIX(intrinsic, builtin) \
  BIND emulated_##intrinsic(void* d, void* a, void* b, void* c) { forward(builtin, d, a, b, c); }
#define BIND_SIGNED_MATRIX(intrinsic, builtin)                                                    \
  BIND emulated_##intrinsic(void* d, void* signed_a, void* a, void* signed_b, void* b, void* c) { \
    forward(builtin, d, signed_a, a, signed_b, b, c);                                             \
  }

#define BIND_SCALED_MATRIX(intrinsic, builtin)                                                               \
  BIND emulated_##intrinsic(host::Vec<float, 4>* d, void* a, void* b, host::Vec<float, 4>* c, int* format_a, \
                            int* format_b, int* byte_a, int* scale_a, int* byte_b, int* scale_b) {           \
    host::Vec<int, 8> x = {}, y = {};                                                                        \
    __builtin_memcpy(&x, a, *format_a == host::MXFP4 ? 16 : 32);                                             \
    __builtin_memcpy(&y, b, *format_b == host::MXFP4 ? 16 : 32);                                             \
    *d = builtin(x, y, *c, *format_a, *format_b, *byte_a, *scale_a, *byte_b, *scale_b);                      \
  }
