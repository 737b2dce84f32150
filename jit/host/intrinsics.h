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
BIND emulated_ds_bpermute(int* y, const unsigned* address, const int* x) { *y = __shfl_xor(*x, (*address / 4 ^ threadIdx.x) % WAVE_SIZE); }

#define OCML(name)                                                  \
  extern "C" float __ocml_##name##_f32(float x) { return name##f(x); } \
  extern "C" double __ocml_##name##_f64(double x) { return name(x); }
OCML(exp) OCML(exp2) OCML(expm1) OCML(log) OCML(log1p) OCML(rsqrt) OCML(erf) OCML(sin) OCML(cos) OCML(tan) OCML(tanh)

template <class Sums, class Operand, class... Modifiers>
void forward(Sums (*builtin)(Operand, Operand, Sums, Modifiers...), void* d, void* a, void* b, void* c) {
  *(Sums*)d = builtin(*(Operand*)a, *(Operand*)b, *(Sums*)c, Modifiers()...);
}
#define BIND_MATRIX(intrinsic, builtin) \
  BIND emulated_##intrinsic(void* d, void* a, void* b, void* c) { forward(builtin, d, a, b, c); }

#if defined(EMULATE_gfx90a) || defined(EMULATE_gfx942)
BIND_MATRIX(mfma_f32_16x16x16f16, emulated_mfma_f16)
BIND_MATRIX(mfma_f32_16x16x16bf16_1k, emulated_mfma_bf16)
BIND_MATRIX(mfma_f32_16x16x4f32, emulated_mfma_f32)
BIND_MATRIX(mfma_f64_16x16x4f64, emulated_mfma_f64)
#elif defined(EMULATE_gfx1100)
BIND_MATRIX(wmma_f32_16x16x16_f16_v8f32_v16f16, emulated_wmma_f16)
BIND_MATRIX(wmma_f32_16x16x16_bf16_v8f32_v16i16, emulated_wmma_bf16)
#elif defined(EMULATE_gfx1201)
BIND_MATRIX(wmma_f32_16x16x16_f16_v8f32_v8f16, emulated_wmma_f16)
BIND_MATRIX(wmma_f32_16x16x16_bf16_v8f32_v8i16, emulated_wmma_bf16)
#endif
