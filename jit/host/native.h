// Kernels scheduled for the CPU have one thread in each workgroup, so running them needs only a loop.
namespace host {

static thread_local struct { Index block; unsigned char* shared; } current;

template <class Kernel>
const char* run(Kernel kernel, void** args, __UINT64_TYPE__* next, unsigned blocks, unsigned batch, int, int shared_bytes, int) {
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

#define blockIdx (host::current.block)
static inline unsigned char* dynamic_shared() { return host::current.shared; }
