// Stands in for Hopper's copy engine and warp-group instructions, following the PTX manual. Both finish as late as they may.
#define __grid_constant__
#define __cluster_dims__(...)

// What the host's runtime passes in place of a tensor map.
struct Boxes { const unsigned char* base; long long strides[5]; int dims[5], box[5]; };

namespace host {

// Returns the address, from the start of shared memory, to which a swizzle over lines of some bytes moves another.
static unsigned swizzled(unsigned address, unsigned line_bytes) { return address ^ (address >> 7 & (line_bytes / 16 - 1)) << 4; }

// A signal's word holds its phase, and the arrivals and bytes that it awaits. Its copies wait here.
struct Signal { int bytes; short missing; unsigned short count : 15, phase : 1; };
struct BoxCopy { Signal* signal; unsigned char* shared; unsigned to; Boxes from; int rank, at[5]; };
enum { MAX_BOXES = 256 };
static thread_local struct { BoxCopy all[MAX_BOXES]; int count; } box_copies;

// Returns the same place in another workgroup of the cluster, which must not have ended.
template <class T> T* in_member(T* place, int member) {
  const Workgroup& other = group[member - group->member];
  bool lives = false;
  for (int i = 0; i < other.threads; i += WAVE_SIZE) lives |= other.fibers[i].state != Fiber::DONE;
  if (!lives) fail("a workgroup has ended before another of its cluster is done with it");
  return (T*)(other.shared + ((unsigned char*)place - group->shared));
}

static void land(const BoxCopy& c, bool poison) {
  int elements = 1;
  for (int axis = 0; axis < c.rank; axis++) elements *= c.from.box[axis];
  for (int i = 0; i < elements; i++) {
    long long offset = 0;
    bool inside = true;
    for (int axis = 0, rest = i; axis < c.rank; rest /= c.from.box[axis++]) {
      const long long place = c.at[axis] + rest % c.from.box[axis];
      inside &= place >= 0 && place < c.from.dims[axis], offset += place * c.from.strides[axis];
    }
    *(unsigned short*)(c.shared + swizzled(c.to + 2 * i, 2 * c.from.box[0])) = poison ? 0xffff : inside ? *(const unsigned short*)(c.from.base + offset) : 0;
  }
}

static int bytes_of(const BoxCopy& c) {
  int bytes = 2;
  for (int axis = 0; axis < c.rank; axis++) bytes *= c.from.box[axis];
  return bytes;
}

// Ends a signal's phase if it is the one that is asked for and nothing is missing.
static bool has_ended(void* word, int phase) {
  Signal& signal = *(Signal*)word;
  if (signal.phase != phase) return true;
  int kept = 0, coming = 0;
  for (int i = 0; i < box_copies.count; i++) coming += box_copies.all[i].signal == word ? bytes_of(box_copies.all[i]) : 0;
  if (signal.missing || coming != signal.bytes) return false;
  for (int i = 0; i < box_copies.count; i++)
    if (box_copies.all[i].signal == word) land(box_copies.all[i], false);
    else box_copies.all[kept++] = box_copies.all[i];
  box_copies.count = kept;
  for (Fiber* f = group->fibers; f < group->fibers + group->threads; f++)
    while (f->first_copy < f->last_copy && f->copies[f->first_copy % f->MAX_COPIES].signal == word) f->land_copy();
  signal.bytes = 0, signal.missing = signal.count, signal.phase ^= 1;
  return true;
}

struct Product {
  Collective run;
  float* c;
  unsigned long long a, b;
  unsigned short fragment[8];
  bool adds;
  int wave, batch;
};
static thread_local struct { Product all[64]; int first, last, batches; } products[2][256];
static auto& own_products() { return products[group->member][group->fiber->thread.x]; }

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
static inline void group_commit() { host::own_products().batches++; }

template <int LineBytes, int PanelBytes, class T> unsigned long long describe(const T* shared, int offset) {
  const unsigned long long mode = LineBytes == 128 ? 1 : LineBytes == 64 ? 2 : 3;
  return mode << 62 | (8ull * LineBytes / 16) << 32 | PanelBytes / 16 << 16 | ((const unsigned char*)host::aligned(shared + offset, 16) - host::group->shared) / 16;
}

template <int N, class T, bool TurnA, bool TurnB, class A> void group_mma(float* c, A a, unsigned long long b, bool adds) {
  auto& own = host::own_products();
  if (own.last - own.first == 64) host::fail("too many products are pending");
  host::Product& p = own.all[own.last++ % 64] = {host::run_product<N, T, TurnA, TurnB>, c, 0, b, {}, adds, int(threadIdx.x / WAVE_SIZE % 4), own.batches};
  if constexpr (__is_same(A, unsigned long long)) p.a = a;
  else __builtin_memcpy(p.fragment, a, sizeof p.fragment);
}

template <int Pending> void group_wait() {
  for (auto& own = host::own_products(); own.first < own.last && own.all[own.first % 64].batch < own.batches - Pending; own.first++)
    host::meet(own.all[own.first % 64].run, &own.all[own.first % 64]);
}

static inline void arm(long long* signal, int count) { *(host::Signal*)signal = {0, short(count), (unsigned short)count}, host::box_copies.count = 0; }
static inline void arrive(long long* signal) {
  host::Signal& s = *(host::Signal*)signal;
  if (!s.missing && !host::has_ended(&s, s.phase)) host::fail("a signal has too many arrivals");
  s.missing--;
}
static inline void arrive_in_member(long long* signal, int member) { arrive(host::in_member(signal, member)); }
static inline void expect(long long* signal, int bytes) { arrive(signal), ((host::Signal*)signal)->bytes += bytes; }
static inline void arrive_after_copies(long long* signal) {
  host::Fiber& f = *host::group->fiber;
  for (int i = f.last_copy - 1; i >= f.first_copy && !f.copies[i % f.MAX_COPIES].signal; i--) f.copies[i % f.MAX_COPIES].signal = signal;
  arrive(signal);
}

template <int Rank, int Members, class... Places> void copy_box(void* shared, const Boxes* tensor, long long* signal, Places... at) {
  using namespace host;
  const unsigned to = (unsigned char*)shared - group->shared;
  for (int m = 0; m < Members; m++) {
    const int member = Members > 1 ? m : group->member;
    if (to % 128 || box_copies.count == MAX_BOXES) fail("a box is misaligned, or too many are pending");
    land(box_copies.all[box_copies.count++] = {in_member((Signal*)signal, member), in_member(group->shared, member), to, *tensor, Rank, {int(at)...}}, true);
  }
}

static inline void await(long long* signal, int phase) {
  host::Fiber& f = *host::group->fiber;
  f.ready = host::has_ended, f.awaited = signal, f.span = phase;
  host::pause(f.WAITING);
}

static inline void cluster_barrier() { host::barrier(host::group->members * host::group->threads); }
template <int Threads> int team_number() { return threadIdx.x / Threads; }
template <int Threads> void team_barrier(int) { host::barrier(Threads); }
template <int> void release_registers() {}
template <int> void claim_registers() {}
