// Stands in for NVIDIA's driver, with the declarations of its own header. A launch runs on one thread of the CPU, which
// takes the blocks and their threads in a seeded random order, each as far as it can go: a missing barrier then reads
// what has not been written. Memory starts as NaN, and ends at a page that cannot be touched.
#define IS_DRIVER
#include "device.h"
#include <algorithm>
#include <atomic>
#include <csetjmp>
#include <cuda.h>
#include <dlfcn.h>
#include <elf.h>
#include <map>
#include <mutex>
#include <numeric>
#include <random>
#include <string>
#include <sys/mman.h>
#include <thread>
#include <ucontext.h>
#include <unistd.h>
#include <vector>
#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

static long setting(const char *name, long otherwise) { return getenv(name) ? atol(getenv(name)) : otherwise; }
static bool has_fault(const char *name) { return getenv("STAND_IN_FAULT") && !strcmp(getenv("STAND_IN_FAULT"), name); }

enum { STACK = 1 << 17, PAGE = 4096, ARCHITECTURE = 90, REQUEST_NUMBER = 0, ANSWER_NUMBER = 128 };
static std::atomic<long> held, launches, running;
// What tests can ask: how many things are allocated, how many kernels were launched, and how many are running.
extern "C" long stand_in_count(int which) { return which == 0 ? held : which == 1 ? launches : running; }

struct CUmod_st { void *library; int file, most_dynamic; };
struct CUstream_st { std::thread worker; std::atomic<int> queued; std::atomic<CUresult> result; volatile uint8_t *box; };

struct Thread {
  jmp_buf place;
  enum { NEW, READY, AT_BARRIER, AT_SHUFFLE, DONE } state;
  int line, shuffles;
  uint64_t offered[2];
};

struct Block {
  std::vector<Thread> threads;
  std::vector<char> shared;
  std::vector<uint4> dynamic;
  size_t waiting, done;
};

struct Launch {
  StandIn *device;
  char **section;
  void (*kernel)(uint64_t, uint64_t, uint32_t, uint64_t, int);
  uint64_t weights, box, number;
  uint32_t served;
  int room;
  std::vector<Block> blocks;
  jmp_buf scheduler;
  bool has_failed, has_yielded;
};

static thread_local Launch *launch;
static Block &block() { return launch->blocks[launch->device->block.x]; }
static Thread &thread() { return block().threads[launch->device->thread.x]; }
static void pause_thread() { if (!_setjmp(thread().place)) _longjmp(launch->scheduler, 1); }
static void trap() { launch->has_failed = true, pause_thread(); }

static void barrier(int line) {
  thread().state = Thread::AT_BARRIER, thread().line = line;
  if (++block().waiting == block().threads.size()) {
    block().waiting = 0;
    for (Thread &other : block().threads) other.state = Thread::READY, launch->has_failed |= other.line != line;
  }
  pause_thread();
}

static uint64_t exchange(uint64_t value, int lane) {
  Thread &own = thread(), *warp = &own - launch->device->thread.x % 32;
  int turn = own.shuffles++ % 2;
  own.offered[turn] = value, own.state = Thread::AT_SHUFFLE;
  if (std::all_of(warp, warp + 32, [](Thread &other) { return other.state == Thread::AT_SHUFFLE; }))
    for (int i = 0; i < 32; i++) warp[i].state = Thread::READY;
  pause_thread();
  return warp[lane].offered[turn];
}

// Only a thread that waits reads the clock, so this is where other blocks get their turn.
static uint64_t read_clock() {
  launch->has_yielded = true;
  pause_thread();
  // Its own time, so that a busy machine makes no wait run out.
  timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static void begin_thread() {
  launch->kernel(launch->weights, launch->box, launch->served, launch->number, launch->room);
  thread().state = Thread::DONE, block().done++;
  _longjmp(launch->scheduler, 1);
}

__attribute__((noinline)) static void resume(Thread &own, char *stack) {
  if (_setjmp(launch->scheduler)) return;
  if (own.state == Thread::READY) _longjmp(own.place, 1);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = stack, .ss_flags = 0, .ss_size = STACK};
  makecontext(&context, begin_thread, 0);
  own.state = Thread::READY;
  setcontext(&context);
}

static bool run(Launch &own, unsigned blocks, unsigned threads, long seed) {
#if defined(__x86_64__)
  _mm_setcsr(_mm_getcsr() | 0x8040);
#endif
  static std::mutex one_at_a_time;
  std::lock_guard<std::mutex> lock(one_at_a_time);
  static char *stacks = (char *)mmap(0, (size_t)STACK << 13, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  size_t shared_bytes = own.section[1] - own.section[0];
  launch = &own;
  own.blocks.assign(blocks, {std::vector<Thread>(threads), std::vector<char>(shared_bytes, -1), std::vector<uint4>(own.room / 16, {~0u, ~0u, ~0u, ~0u})});
  std::mt19937 random(seed);
  std::vector<unsigned> order(threads);
  std::iota(order.begin(), order.end(), 0);
  for (unsigned finished = 0; finished < blocks && !own.has_failed;) {
    own.device->block.x = random() % blocks;
    Block &chosen = block();
    if (chosen.done == threads) continue;
    memcpy(own.section[0], chosen.shared.data(), shared_bytes);
    own.device->dynamic_shared = chosen.dynamic.data();
    own.has_yielded = false;
    while (!own.has_yielded && !own.has_failed && chosen.done < threads) {
      bool any_ran = false;
      if (chosen.waiting == 0) std::shuffle(order.begin(), order.end(), random);
      for (unsigned i : order) {
        if (chosen.threads[i].state > Thread::READY) continue;
        own.device->thread.x = i, any_ran = true;
        // Stacks that all start alike would meet in the same cache sets.
        resume(chosen.threads[i], stacks + (size_t)STACK * (own.device->block.x * threads + i) + i % 61 * 64);
      }
      own.has_failed |= !any_ran;
    }
    memcpy(chosen.shared.data(), own.section[0], shared_bytes);
    finished += chosen.done == threads;
  }
  return !own.has_failed;
}

static thread_local int contexts;
#define NEEDS_CONTEXT if (contexts < 1) return CUDA_ERROR_INVALID_CONTEXT

CUresult cuInit(unsigned) { return has_fault("no_device") ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { return *device = ordinal, CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice) { return *context = (CUcontext)&held, held++, CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return held--, CUDA_SUCCESS; }
CUresult cuCtxPushCurrent(CUcontext) { return contexts++, CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext *) { return contexts--, CUDA_SUCCESS; }

CUresult cuGetErrorName(CUresult error, const char **name) {
  *name = error == CUDA_ERROR_NO_DEVICE ? "CUDA_ERROR_NO_DEVICE" : error == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : "CUDA_ERROR_OTHER";
  return CUDA_SUCCESS;
}

static int most_shared() { return setting("STAND_IN_SHARED_BYTES", 227 << 10); }

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return *value = setting("STAND_IN_BLOCKS", 3), CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return *value = most_shared(), CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return *value = ARCHITECTURE / 10, CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return *value = ARCHITECTURE % 10, CUDA_SUCCESS;
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  NEEDS_CONTEXT;
  auto *header = (const Elf64_Ehdr *)image;
  if (memcmp(image, ELFMAG, SELFMAG)) return CUDA_ERROR_INVALID_PTX;
  if (header->e_machine == EM_CUDA) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  int file = memfd_create("image", MFD_CLOEXEC);
  if (write(file, image, header->e_shoff + header->e_shnum * header->e_shentsize) < 0) return CUDA_ERROR_UNKNOWN;
  void *library = dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW);
  if (library && *(int *)dlsym(library, "architecture") == ARCHITECTURE) return *module = new CUmod_st{library, file}, held++, CUDA_SUCCESS;
  if (library) dlclose(library);
  return close(file), CUDA_ERROR_NO_BINARY_FOR_GPU;
}

CUresult cuModuleUnload(CUmodule module) { return dlclose(module->library), close(module->file), delete module, held--, CUDA_SUCCESS; }

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  return *function = (CUfunction)module, dlsym(module->library, name) ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

static int static_shared(CUfunction function) {
  auto section = (char **)dlsym(((CUmodule)function)->library, "shared_section");
  return section[1] - section[0];
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
  return *value = static_shared(function), attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value + static_shared(function) > most_shared()) return CUDA_ERROR_INVALID_VALUE;
  return ((CUmodule)function)->most_dynamic = value, CUDA_SUCCESS;
}

static std::map<CUdeviceptr, std::pair<char *, size_t>> allocations;
static std::mutex allocating;

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  NEEDS_CONTEXT;
  if (has_fault("no_memory")) return CUDA_ERROR_OUT_OF_MEMORY;
  size_t aligned = (bytes + 255) / 256 * 256, mapped = (aligned + PAGE - 1) / PAGE * PAGE;
  char *pages = (char *)mmap(0, mapped + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memset(pages, 0xff, mapped);
  mprotect(pages + mapped, PAGE, PROT_NONE);
  std::lock_guard<std::mutex> lock(allocating);
  allocations[*address = (CUdeviceptr)pages + mapped - aligned] = {pages, mapped + PAGE};
  return held++, CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  NEEDS_CONTEXT;
  std::lock_guard<std::mutex> lock(allocating);
  auto found = allocations.extract(address);
  if (!found) abort();
  return munmap(found.mapped().first, found.mapped().second), held--, CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned flags) {
  return flags == CU_MEMHOSTALLOC_DEVICEMAP ? cuMemAlloc((CUdeviceptr *)address, bytes) : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *host, unsigned) { return *address = (CUdeviceptr)host, CUDA_SUCCESS; }
CUresult cuMemFreeHost(void *address) { return cuMemFree((CUdeviceptr)address); }

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  NEEDS_CONTEXT;
  return flags == CU_STREAM_NON_BLOCKING ? (*stream = new CUstream_st{}, held++, CUDA_SUCCESS) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuStreamDestroy(CUstream stream) {
  if (stream->worker.joinable()) stream->worker.join();
  return delete stream, held--, CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream) {
  NEEDS_CONTEXT;
  // The caller would spin on a core that the "GPU" needs, and give up on one so slow. So this waits for the answer.
  auto is_asked = [box = stream->box] { return box && box[REQUEST_NUMBER] != box[ANSWER_NUMBER]; };
  if (stream->queued) do usleep(100); while (stream->queued && is_asked());
  return stream->queued ? CUDA_ERROR_NOT_READY : stream->result.load();
}

template <class Work> static CUresult enqueue(CUstream stream, Work work) {
  NEEDS_CONTEXT;
  stream->queued++;
  stream->worker = std::thread([stream, work, before = std::move(stream->worker)]() mutable {
    if (before.joinable()) before.join();
    if (stream->result == CUDA_SUCCESS && !work()) stream->result = CUDA_ERROR_LAUNCH_FAILED;
    stream->queued--;
  });
  return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  return enqueue(stream, [=] { return memset((void *)to, value, bytes); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  return enqueue(stream, [=] { return memcpy((void *)to, from, bytes); });
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned, unsigned room, CUstream stream, void **arguments) {
  CUmodule module = (CUmodule)function;
  if (blocks > setting("STAND_IN_BLOCKS", 3)) return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
  if ((int)room > module->most_dynamic || (int)room != *(int *)arguments[4]) return CUDA_ERROR_INVALID_VALUE;
  Launch own = {(StandIn *)dlsym(module->library, "stand_in"), (char **)dlsym(module->library, "shared_section")};
  *(void **)&own.kernel = dlsym(module->library, "serve_requests");
  own.weights = *(uint64_t *)arguments[0], own.box = *(uint64_t *)arguments[1], own.served = *(uint32_t *)arguments[2];
  own.number = *(uint64_t *)arguments[3], own.room = room;
  long seed = setting("STAND_IN_SEED", 1) + launches++;
  bool hangs = has_fault("hang"), crashes = has_fault("crash");
  if (!hangs) stream->box = (uint8_t *)own.box;
  return enqueue(stream, [=]() mutable {
    if (hangs) sleep(12);
    if (hangs || crashes) return false;
    running++;
    *own.device = {{}, {}, {blocks}, 0, barrier, exchange, read_clock, trap};
    bool succeeded = run(own, blocks, threads, seed);
    running--;
    return succeeded;
  });
}
