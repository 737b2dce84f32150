// Stands in for Hopper's copy engine and warp-group instructions, following the PTX manual. Both finish as late as they may.
#define __grid_constant__

// What the host's runtime passes in place of a tensor map.
struct Boxes { const unsigned char* base; long long strides[5]; int dims[5], box[5]; };

namespace host {

// Returns the address, from the start of shared memory, to which a swizzle over lines of some bytes moves another.
static unsigned swizzled(unsigned address, unsigned line_bytes) { return address ^ (address >> 7 & (line_bytes / 16 - 1)) << 4; }

// A signal's word holds its phase and the bytes that it awaits. Its copies wait here.
struct Signal { int phase, bytes; };
struct BoxCopy { Signal* signal; unsigned to; Boxes from; int rank, at[5]; };
static thread_local struct { BoxCopy all[64]; int count; } box_copies;

static int land(const BoxCopy& c, bool poison) {
  int elements = 1;
  for (int axis = 0; axis < c.rank; axis++) elements *= c.from.box[axis];
  for (int i = 0; i < elements; i++) {
    long long offset = 0;
    bool inside = true;
    for (int axis = 0, rest = i; axis < c.rank; rest /= c.from.box[axis++]) {
      const long long place = c.at[axis] + rest % c.from.box[axis];
      inside &= place >= 0 && place < c.from.dims[axis], offset += place * c.from.strides[axis];
    }
    *(unsigned short*)(group->shared + swizzled(c.to + 2 * i, 2 * c.from.box[0])) = poison ? 0xffff : inside ? *(const unsigned short*)(c.from.base + offset) : 0;
  }
  return 2 * elements;
}

struct Product {
  Collective run;
  float* c;
  unsigned long long a, b;
  unsigned short fragment[8];
  bool adds;
  int wave, batch;
};
static thread_local struct { Product all[64]; int first, last, batches; } products[256];

template <class T> float matrix_element(unsigned long long description, bool turned, int own, int k) {
  const unsigned line = 256 >> (description >> 62), panels = (description >> 16 & 0x3fff) * 16, sets = (description >> 32 & 0x3fff) * 16;
  const unsigned across = turned ? k : own, along = 2 * (turned ? own : k);
  return operand(*(const T*)(group->shared + swizzled((description & 0x3fff) * 16 + along / line * panels + across / 8 * sets + across % 8 * line + along % line, line)));
}

template <int N, class T, bool TurnA, bool TurnB> void run_product(void* const* lanes) {
  const Product& first = *(Product*)lanes[0];
  float A[16][16], B[16][N], C[16][N];
  for (int k = 0; k < 16; k++) {
    for (int n = 0; n < N; n++) B[k][n] = matrix_element<T>(first.b, TurnB, n, k);
    for (int m = 0; m < 16 && first.a; m++) A[m][k] = matrix_element<T>(first.a, TurnA, 16 * first.wave + m, k);
  }
  for (int i = 0; i < WAVE_SIZE; i++) {
    const Product& p = *(Product*)lanes[i];
    for (int e = 0; e < 8 && !p.a; e++) A[i / 4 + 8 * (e / 2 % 2)][2 * (i % 4) + e % 2 + 8 * (e / 4)] = operand(((const T*)p.fragment)[e]);
    for (int e = 0; e < N / 2; e++) C[i / 4 + 8 * (e / 2 % 2)][2 * (i % 4) + e % 2 + 8 * (e / 4)] = p.adds ? p.c[e] : 0;
  }
  multiply_add(C, A, B);
  for (int i = 0; i < WAVE_SIZE; i++)
    for (int e = 0; e < N / 2; e++) ((Product*)lanes[i])->c[e] = C[i / 4 + 8 * (e / 2 % 2)][2 * (i % 4) + e % 2 + 8 * (e / 4)];
}

}  // namespace host

template <class T> void pin(T&) {}
static inline void publish() {}
static inline void group_fence() {}
static inline void group_commit() { host::products[threadIdx.x].batches++; }

template <int LineBytes, int PanelBytes, class T> unsigned long long describe(const T* shared, int offset) {
  const unsigned long long mode = LineBytes == 128 ? 1 : LineBytes == 64 ? 2 : 3;
  return mode << 62 | (8ull * LineBytes / 16) << 32 | PanelBytes / 16 << 16 | ((const unsigned char*)host::aligned(shared + offset, 16) - host::group->shared) / 16;
}

template <int N, class T, bool TurnA, bool TurnB, class A> void group_mma(float* c, A a, unsigned long long b, bool adds) {
  auto& own = host::products[threadIdx.x];
  if (own.last - own.first == 64) host::fail("too many products are pending");
  host::Product& p = own.all[own.last++ % 64] = {host::run_product<N, T, TurnA, TurnB>, c, 0, b, {}, adds, int(threadIdx.x / WAVE_SIZE % 4), own.batches};
  if constexpr (__is_same(A, unsigned long long)) p.a = a;
  else __builtin_memcpy(p.fragment, a, sizeof p.fragment);
}

template <int Pending> void group_wait() {
  for (auto& own = host::products[threadIdx.x]; own.first < own.last && own.all[own.first % 64].batch < own.batches - Pending; own.first++)
    host::meet(own.all[own.first % 64].run, &own.all[own.first % 64]);
}

static inline void arm(long long* signal) { *(host::Signal*)signal = {}, host::box_copies.count = 0; }
static inline void expect(long long* signal, int bytes) { ((host::Signal*)signal)->bytes += bytes; }

template <int Rank, class... Places> void copy_box(void* shared, const Boxes* tensor, long long* signal, Places... at) {
  const unsigned to = (unsigned char*)shared - host::group->shared;
  if (to % 128 || host::box_copies.count == 64) host::fail("a box is misaligned, or too many are pending");
  host::land(host::box_copies.all[host::box_copies.count++] = {(host::Signal*)signal, to, *tensor, Rank, {int(at)...}}, true);
}

static inline void await(long long* word, int phase) {
  host::Signal* signal = (host::Signal*)word;
  if (signal->phase == (phase ^ 1)) return;
  int kept = 0, came = 0;
  for (int i = 0; i < host::box_copies.count; i++)
    if (host::box_copies.all[i].signal == signal) came += host::land(host::box_copies.all[i], false);
    else host::box_copies.all[kept++] = host::box_copies.all[i];
  host::box_copies.count = kept;
  if (!came || came != signal->bytes || signal->phase != phase) host::fail("a thread waits for a copy that will not come");
  *signal = {phase ^ 1, 0};
}
