// Kernels scheduled for the CPU have one thread in each workgroup, so running them needs only a loop.
namespace host {

static thread_local struct {
  Index block;
  unsigned char* shared;
} current;

template <class Kernel>
const char* run(Kernel kernel, void** args, __UINT64_TYPE__* next, unsigned blocks, unsigned batch, int,
                int shared_bytes, int) {
  const Block shared(shared_bytes);
  if (!shared.allocation) return "out of memory";
  current.shared = shared.bytes();
  each_block(next, blocks, batch, [&](unsigned block) {
    current.block.x = block;
    kernel(args);
    return true;
  });
  return nullptr;
}

}  // namespace host

#define ALWAYS __attribute__((always_inline)) inline

// The C library's functions keep a loop from being vectorised, and these do not. They are within two units in the last
// place.
namespace host {

template <class... Rest>
ALWAYS float polynomial(float x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0)
    return first;
  else
    return first + x * polynomial(x, rest...);
}

ALWAYS float power_of_two(int n) { return __builtin_bit_cast(float, (n + 127) << 23); }

// Returns 2 to the power of whole + fraction. Two factors reach the subnormal numbers, and infinity.
ALWAYS float scaled(float whole, float fraction) {
  const int n = whole == whole ? int(whole) : 0;
  return polynomial(fraction, 1, 0.693147206f, 0.240226513f, 0.0555032786f, 0.00961800551f, 0.00134002488f,
                    0.000154758745f) *
         power_of_two(n >> 1) * power_of_two(n - (n >> 1));
}

ALWAYS float within(float x, float limit) { return x < -limit ? -limit : x > limit ? limit : x; }
ALWAYS float nearest(float x) { return x + 0x1.8p23f - 0x1.8p23f; }

ALWAYS float vector_exp2(float x) {
  x = within(x, 160);
  return scaled(nearest(x), x - nearest(x));
}

ALWAYS float vector_exp(float x) {
  x = within(x, 110);
  const float whole = nearest(x * 1.44269504f);
  return scaled(whole, (x - whole * 0.693359375f + whole * 2.12194440e-4f) *
                           1.44269504f);  // ln 2 in two parts, of which the first has few bits
}

// Beyond 1, the polynomial is the logarithm of what erf lacks of 1.
ALWAYS float vector_erf(float x) {
  const float size = fabsf(within(x, 4));
  const float small = size * polynomial(size * size, 1.12837917f, -0.376126271f, 0.112836002f, -0.0268544446f,
                                        0.00518953534f, -0.000802084127f, 7.88911951e-05f);
  const float lack = polynomial(size - 1, -2.6684167f, -3.8072249f, -1.21635273f, -0.0599325362f, 0.0144280553f,
                                -0.00283610618f, 0.00038684109f, -2.60390106e-05f);
  return __builtin_copysignf(size < 1 ? small : 1 - scaled(nearest(lack), lack - nearest(lack)), x);
}

}  // namespace host

#define exp2f host::vector_exp2
#define expf host::vector_exp
#define erff host::vector_erf

template <class T>
struct Wrapping {
  typedef T type;
};
template <>
struct Wrapping<int> {
  typedef unsigned type;
};

// c += a * b, for row-major blocks.
template <int M, int N, int K, class T>
void microkernel(T* c, const T* a, const T* b) {
#if defined(__AVX512F__)
  enum { BYTES = 64 };
#elif defined(__AVX__)
  enum { BYTES = 32 };
#else
  enum { BYTES = 16 };
#endif
  typedef typename Wrapping<T>::type Element;
  typedef Element Vector __attribute__((vector_size(BYTES), aligned(1), may_alias));
  enum { LANES = BYTES / sizeof(T), WIDTH = N < 2 * LANES ? 1 : 2 };
#define EACH_VECTOR \
  _Pragma("GCC unroll 8") for (int i = 0; i < M; i++) _Pragma("GCC unroll 2") for (int j = 0; j < WIDTH; j++)
  for (int n = 0; n < N; n += WIDTH * LANES) {
    Vector sums[M][WIDTH];
    EACH_VECTOR sums[i][j] = ((Vector*)(c + i * N + n))[j];
    _Pragma("GCC unroll 2") for (int k = 0; k < K; k++) EACH_VECTOR sums[i][j] +=
        Element(a[i * K + k]) * ((const Vector*)(b + k * N + n))[j];
    EACH_VECTOR((Vector*)(c + i * N + n))[j] = sums[i][j];
  }
}

#define blockIdx (host::current.block)
static inline unsigned char* dynamic_shared() { return host::current.shared; }
