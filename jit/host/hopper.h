// Stands in for Hopper's TMA and wgmma, following the PTX manual. Both finish as late as they may.
#define __grid_constant__
#define __cluster_dims__(...)

// What the host's runtime passes in place of a tensor map.
struct TensorMap {
  const unsigned char* base;
  long long strides[5];
  int dims[5], box[5];
  short lower[3], upper[3], steps[3];  // of the im2col mode
};

namespace host {

// Returns the address, from the start of shared memory, to which a swizzle over lines of some bytes moves another.
static unsigned swizzled(unsigned address, unsigned line_bytes) {
  return address ^ (address >> 7 & (line_bytes / 16 - 1)) << 4;
}

// An mbarrier's word holds its phase, and the arrivals and bytes that it awaits. Its copies wait here.
struct MBarrier {
  int bytes;
  short missing;
  unsigned short count : 15, phase : 1;
};
struct TMALoad {
  MBarrier* mbarrier;
  unsigned char* shared;
  unsigned to;
  TensorMap from;
  int rank, at[8];  // the coordinates, and any offsets of the im2col mode
};
enum { MAX_TMA_LOADS = 256 };
static thread_local struct {
  TMALoad all[MAX_TMA_LOADS];
  int count;
} tma_loads;

// Returns the same place in another workgroup of the cluster, which must not have ended.
template <class T>
T* in_cluster_rank(T* place, int member) {
  const Workgroup& other = group[member - group->member];
  bool lives = false;
  for (int i = 0; i < other.threads; i += WAVE_SIZE) lives |= other.fibers[i].state != Fiber::DONE;
  if (!lives) fail("a workgroup has ended before another of its cluster is done with it");
  return (T*)(other.shared + ((unsigned char*)place - group->shared));
}

// Moves to the next pixel of the im2col mode's bounding box, or the first one of the next image.
static void next_pixel(const TensorMap& map, int rank, int* pixel) {
  for (int axis = 1; axis < rank - 1; axis++) {
    if ((pixel[axis] += map.steps[axis - 1]) < map.dims[axis] + map.upper[axis - 1]) return;
    pixel[axis] = map.lower[axis - 1];
  }
  pixel[rank - 1]++;
}

static void land(const TMALoad& c, bool poison) {
  int elements = 1;
  for (int axis = 0; axis < c.rank; axis++) elements *= c.from.box[axis];
  const bool im2col = c.from.steps[0] > 0;
  int pixel[5] = {c.at[0], c.at[1], c.at[2], c.at[3], c.at[4]};
  for (int i = 0; i < elements; i++) {
    long long offset = 0;
    bool inside = true;
    if (im2col && i > 0 && i % c.from.box[0] == 0) next_pixel(c.from, c.rank, pixel);
    for (int axis = 0, rest = i; axis < c.rank; rest /= c.from.box[axis++]) {
      long long place = c.at[axis] + rest % c.from.box[axis];
      if (im2col && axis > 0) place = pixel[axis] + (axis < c.rank - 1 ? c.at[c.rank + axis - 1] : 0);
      inside &= place >= 0 && place < c.from.dims[axis], offset += place * c.from.strides[axis];
    }
    *(unsigned short*)(c.shared + swizzled(c.to + 2 * i, 2 * c.from.box[0])) =
        poison   ? 0xffff
        : inside ? *(const unsigned short*)(c.from.base + offset)
                 : 0;
  }
}

// The driver refuses to encode a tensor map that is outside these limits.
static void check_encodable(const TensorMap& map, int rank) {
  const int longest_box = map.steps[0] > 0 ? 1024 : 256;
  bool valid = (unsigned long long)map.base % 16 == 0 && map.box[0] % 8 == 0;
  for (int axis = 0; axis < rank; axis++)
    valid &= map.dims[axis] > 0 && map.box[axis] <= longest_box && (axis == 0 || map.strides[axis] % 16 == 0);
  if (!valid) fail("a tensor map is misaligned, empty or has too long a box");
}

static int bytes_of(const TMALoad& c) {
  int bytes = 2;
  for (int axis = 0; axis < c.rank; axis++) bytes *= c.from.box[axis];
  return bytes;
}

// Ends a mbarrier's phase if it is the one that is asked for and nothing is missing.
static bool has_ended(void* word, int phase) {
  MBarrier& mbarrier = *(MBarrier*)word;
  if (mbarrier.phase != phase) return true;
  int kept = 0, coming = 0;
  for (int i = 0; i < tma_loads.count; i++)
    coming += tma_loads.all[i].mbarrier == word ? bytes_of(tma_loads.all[i]) : 0;
  if (mbarrier.missing || coming != mbarrier.bytes) return false;
  for (int i = 0; i < tma_loads.count; i++)
    if (tma_loads.all[i].mbarrier == word)
      land(tma_loads.all[i], false);
    else
      tma_loads.all[kept++] = tma_loads.all[i];
  tma_loads.count = kept;
  for (Fiber* f = group->fibers; f < group->fibers + group->threads; f++) {
    int end = f->last_copy;  // an arrival follows all of a thread's earlier copies
    while (end > f->first_copy && f->copies[(end - 1) % f->MAX_COPIES].mbarrier != word) end--;
    while (f->first_copy < end) f->land_copy();
  }
  mbarrier.bytes = 0, mbarrier.missing = mbarrier.count, mbarrier.phase ^= 1;
  return true;
}

struct Product {
  Collective run;
  void* c;
  unsigned long long a, b;
  unsigned short fragment[8];
  bool accumulate;
  int wave, batch;
};
static thread_local struct {
  Product all[64];
  int first, last, batches;
} products[2][3 * 128];  // for each workgroup of a cluster, and each thread of its consumers
static auto& own_wgmmas() { return products[group->member][group->fiber->thread.x]; }
static inline void finish_oldest_wgmma() {
  auto& own = own_wgmmas();
  Product& oldest = own.all[own.first++ % 64];
  meet(oldest.run, &oldest);
}

template <class T>
auto matrix_element(unsigned long long description, bool transposed, int own, int k) {
  const unsigned line = 256 >> (description >> 62), panels = (description >> 16 & 0x3fff) * 16,
                 sets = (description >> 32 & 0x3fff) * 16;
  const unsigned across = transposed ? k : own, along = sizeof(T) * (transposed ? own : k);
  return operand(*(const T*)(group->shared + swizzled((description & 0x3fff) * 16 + along / line * panels +
                                                          across / 8 * sets + across % 8 * line + along % line,
                                                      line)));
}

// With 8-bit floats, each term and the sum keep only 13 bits below the leading one of the largest.
template <int N, int K>
void multiply_add_briefly(float (&C)[16][N], const float (&A)[16][K], const float (&B)[K][N]) {
  const auto cut = [](double x, double largest) {
    if (largest == 0 || !__builtin_isfinite(largest)) return x;
    const double place = __builtin_ldexp(1, __builtin_ilogb(largest) - 13);
    return __builtin_trunc(x / place) * place;
  };
  for (int m = 0; m < 16; m++)
    for (int n = 0; n < N; n++) {
      double largest = __builtin_fabs(C[m][n]);
      for (int k = 0; k < K; k++) largest = __builtin_fmax(largest, __builtin_fabs(A[m][k] * B[k][n]));
      double sum = cut(C[m][n], largest);
      for (int k = 0; k < K; k++) sum += cut(A[m][k] * B[k][n], largest);
      C[m][n] = cut(sum, __builtin_fabs(sum));
    }
}

// One instruction takes 32 bytes along K. Only 16-bit operands can be transposed, and only they come from registers
// here.
template <int N, class TypeA, class TypeB, bool TransposeA, bool TransposeB>
void run_wgmma(void* const* lanes) {
  static_assert(sizeof(TypeA) == 2 || !(TransposeA || TransposeB));
  typedef decltype(operand(TypeA())) Sum;
  constexpr int K = 32 / sizeof(TypeA);
  const Product& first = *(Product*)lanes[0];
  Sum A[16][K], B[K][N], C[16][N];
  for (int k = 0; k < K; k++) {
    for (int n = 0; n < N; n++) B[k][n] = matrix_element<TypeB>(first.b, TransposeB, n, k);
    for (int m = 0; m < 16 && first.a; m++)
      A[m][k] = matrix_element<TypeA>(first.a, TransposeA, 16 * first.wave + m, k);
  }
  for (int i = 0; i < WAVE_SIZE; i++) {
    const Product& p = *(Product*)lanes[i];
    for (int e = 0; e < 8 && !p.a; e++)
      A[i / 4 + 8 * (e / 2 % 2)][2 * (i % 4) + e % 2 + 8 * (e / 4)] = operand(((const TypeA*)p.fragment)[e]);
    for (int e = 0; e < N / 2; e++)
      C[i / 4 + 8 * (e / 2 % 2)][2 * (i % 4) + e % 2 + 8 * (e / 4)] = p.accumulate ? ((Sum*)p.c)[e] : 0;
  }
  if constexpr (sizeof(TypeA) == 1 && Sum(0.5) != 0)
    multiply_add_briefly(C, A, B);
  else
    multiply_add(C, A, B);
  for (int i = 0; i < WAVE_SIZE; i++)
    for (int e = 0; e < N / 2; e++)
      ((Sum*)((Product*)lanes[i])->c)[e] = C[i / 4 + 8 * (e / 2 % 2)][2 * (i % 4) + e % 2 + 8 * (e / 4)];
}

}  // namespace host

template <class T>
void fence_registers(T&) {}
static inline void fence_proxy_async() {}
static inline void wgmma_fence() {}
static inline void wgmma_commit() { host::own_wgmmas().batches++; }

template <int LineBytes, int PanelBytes, class T>
unsigned long long matrix_descriptor(const T* shared, int offset) {
  const unsigned long long mode = LineBytes == 128 ? 1 : LineBytes == 64 ? 2 : 3;
  return mode << 62 | (8ull * LineBytes / 16) << 32 | PanelBytes / 16 << 16 |
         ((const unsigned char*)host::aligned(shared + offset, 16) - host::group->shared) / 16;
}

template <int N, class TypeA, class TypeB, bool TransposeA, bool TransposeB, class A>
void wgmma(void* c, A a, unsigned long long b, bool accumulate) {
  auto& own = host::own_wgmmas();
  if (own.last - own.first == 64) host::finish_oldest_wgmma();  // as the hardware stalls when its queue is full
  host::Product& p = own.all[own.last++ % 64] = {host::run_wgmma<N, TypeA, TypeB, TransposeA, TransposeB>,
                                                 c,
                                                 0,
                                                 b,
                                                 {},
                                                 accumulate,
                                                 int(threadIdx.x / WAVE_SIZE % 4),
                                                 own.batches};
  if constexpr (__is_same(A, unsigned long long))
    p.a = a;
  else
    __builtin_memcpy(p.fragment, a, sizeof p.fragment);
}

template <int Pending>
void wgmma_wait() {
  auto& own = host::own_wgmmas();
  while (own.first < own.last && own.all[own.first % 64].batch < own.batches - Pending) host::finish_oldest_wgmma();
}

static inline void mbarrier_init(long long* mbarrier, int count) {
  *(host::MBarrier*)mbarrier = {0, short(count), (unsigned short)count}, host::tma_loads.count = 0;
}
static inline void mbarrier_arrive(long long* mbarrier) {
  host::MBarrier& s = *(host::MBarrier*)mbarrier;
  if (!s.missing && !host::has_ended(&s, s.phase)) host::fail("an mbarrier has too many arrivals");
  s.missing--;
}
static inline void mbarrier_arrive_cluster(long long* mbarrier, int member) {
  mbarrier_arrive(host::in_cluster_rank(mbarrier, member));
}
static inline void mbarrier_arrive_expect_tx(long long* mbarrier, int bytes) {
  mbarrier_arrive(mbarrier), ((host::MBarrier*)mbarrier)->bytes += bytes;
}
static inline void cp_async_mbarrier_arrive(long long* mbarrier) {
  host::Fiber& f = *host::group->fiber;
  for (int i = f.last_copy - 1; i >= f.first_copy && !f.copies[i % f.MAX_COPIES].mbarrier; i--)
    f.copies[i % f.MAX_COPIES].mbarrier = mbarrier;
  mbarrier_arrive(mbarrier);
}

template <int Rank, int Multicast, bool Streams, class... Places>
void tma_load(void* shared, const TensorMap* tensor, long long* mbarrier, Places... at) {
  using namespace host;
  const unsigned to = (unsigned char*)shared - group->shared;
  check_encodable(*tensor, Rank);
  for (int m = 0; m < Multicast; m++) {
    const int member = Multicast > 1 ? m : group->member;
    if (to % 128 || tma_loads.count == MAX_TMA_LOADS) fail("a TMA load is misaligned, or too many are pending");
    land(tma_loads.all[tma_loads.count++] = {in_cluster_rank((MBarrier*)mbarrier, member),
                                             in_cluster_rank(group->shared, member),
                                             to,
                                             *tensor,
                                             Rank,
                                             {int(at)...}},
         true);
  }
}

template <int Rank, int Multicast, class... Places>
void tma_load_im2col(void* shared, const TensorMap* tensor, long long* mbarrier, Places... at) {
  const int place[] = {int(at)...};
  for (int axis = 1; axis < Rank - 1; axis++)
    if (place[axis] < tensor->lower[axis - 1] || place[axis] >= tensor->dims[axis] + tensor->upper[axis - 1])
      host::fail("a TMA load starts outside its bounding box");
  tma_load<Rank, Multicast, false>(shared, tensor, mbarrier, at...);
}

static inline void mbarrier_wait(long long* mbarrier, int phase) {
  host::Fiber& f = *host::group->fiber;
  f.ready = host::has_ended, f.awaited = mbarrier, f.span = phase;
  host::pause(f.WAITING);
}

#define in_cluster host::in_cluster_rank

static inline void cluster_barrier() { host::barrier(host::group->members * host::group->threads); }
template <int Threads>
int warp_group_index() {
  return threadIdx.x / Threads;
}
template <int Threads>
void warp_group_barrier(int) {
  host::barrier(Threads);
}
template <int>
void setmaxnreg_dec() {}
template <int>
void setmaxnreg_inc() {}
