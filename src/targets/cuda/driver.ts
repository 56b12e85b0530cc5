// The host's glue to NVIDIA's driver, which it finds at run time. It needs no header of CUDA's to compile.
import { SERVE, WAIT_SECONDS } from "./protocol.ts";

/** A GPU's code lists these after its own checks. Their names are C's too. */
export const DEVICE_FAILURES = {
  no_driver: "this model is for an NVIDIA GPU, and the driver (libcuda.so.1) is not installed, or is too old",
  no_device: "this model is for an NVIDIA GPU, and the driver finds none that it can use",
  no_code:
    "this model has no code that this GPU and its driver can run: build it here, or name the GPU in PRETICK_CUDA_ARCHITECTURES",
  no_memory: "the GPU has too little free memory for this model",
  too_slow: `the GPU did not answer within ${WAIT_SECONDS} s: another program, or another model's resident kernel, may be holding it`,
  mismatch: "this GPU's answers differ from the CPU's, so the model will not run on it: please report this",
  error: "the NVIDIA driver reported an error, and the model must be loaded again",
} as const;

export const DRIVER = `#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef unsigned long long address;
#define FUNCTIONS(F) \\
  F(cuInit, unsigned) \\
  F(cuGetErrorName, int, const char **) \\
  F(cuDeviceGet, int *, int) \\
  F(cuDeviceGetAttribute, int *, int, int) \\
  F(cuDevicePrimaryCtxRetain, void **, int) \\
  F(cuDevicePrimaryCtxRelease_v2, int) \\
  F(cuCtxPushCurrent_v2, void *) \\
  F(cuCtxPopCurrent_v2, void **) \\
  F(cuModuleLoadData, void **, const void *) \\
  F(cuModuleUnload, void *) \\
  F(cuModuleGetFunction, void **, void *, const char *) \\
  F(cuFuncGetAttribute, int *, int, void *) \\
  F(cuFuncSetAttribute, void *, int, int) \\
  F(cuMemAlloc_v2, address *, size_t) \\
  F(cuMemFree_v2, address) \\
  F(cuMemsetD8Async, address, unsigned char, size_t, void *) \\
  F(cuMemcpyHtoDAsync_v2, address, const void *, size_t, void *) \\
  F(cuMemHostAlloc, void **, size_t, unsigned) \\
  F(cuMemHostGetDevicePointer_v2, address *, void *, unsigned) \\
  F(cuMemFreeHost, void *) \\
  F(cuStreamCreate, void **, unsigned) \\
  F(cuStreamDestroy_v2, void *) \\
  F(cuStreamQuery, void *) \\
  F(cuLaunchCooperativeKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **)
#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
static struct { FUNCTIONS(DECLARE) } cu;
enum { CUDA_ERROR_OUT_OF_MEMORY = 2, CUDA_ERROR_NOT_READY = 600, CU_STREAM_NON_BLOCKING = 1, CU_MEMHOSTALLOC_DEVICEMAP = 2 };
enum { CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97 };
enum { CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8 };

// After a fault, it takes no more requests.
struct gpu {
  int32_t fault;
  int device, blocks, room, is_asked;
  uint32_t number;
  uint64_t launches;
  void *context, *module, *function, *queue;
  address weights, mapped_box;
  struct mailbox *box;
};

static const char *last_error = "";

static int succeeds(struct gpu *gpu, int result, int32_t fault) {
  if (result) cu.cuGetErrorName(result, &last_error);
  if (result && !gpu->fault) gpu->fault = result == CUDA_ERROR_OUT_OF_MEMORY ? GPU_NO_MEMORY : fault;
  return !result;
}

// The thread may have a context of its own, such as PyTorch's on another device.
#define IN_CONTEXT(call) ({ void *own; int result = cu.cuCtxPushCurrent_v2(gpu->context); if (!result) result = cu.call, cu.cuCtxPopCurrent_v2(&own); result; })
#define TRY(call) succeeds(gpu, IN_CONTEXT(call), GPU_ERROR)

static uint64_t nanoseconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000ull + time.tv_nsec;
}

// Whether the queue is still at work, and has time left.
static int is_busy(struct gpu *gpu, uint64_t start) {
  int result = IN_CONTEXT(cuStreamQuery(gpu->queue));
  if (result != CUDA_ERROR_NOT_READY) return succeeds(gpu, result, GPU_ERROR), 0;
  if (nanoseconds() - start < WAIT_NS) return 1;
  if (!gpu->fault) gpu->fault = GPU_TOO_SLOW;
  return 0;
}

static int has_left(struct gpu *gpu) { return __atomic_load_n(&gpu->box->last_to_leave, __ATOMIC_ACQUIRE) == gpu->launches; }

static void launch(struct gpu *gpu) {
  uint32_t served = NUMBER_OF(gpu->box->answer);
  void *arguments[] = {&gpu->weights, &gpu->mapped_box, &served, &gpu->launches, &gpu->room};
  gpu->launches++;
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  TRY(cuLaunchCooperativeKernel(gpu->function, gpu->blocks, 1, 1, THREADS, 1, 1, gpu->room, gpu->queue, arguments));
}

static void ask(struct gpu *gpu, int entry, address memory) {
  gpu->number = NUMBER_OF(gpu->box->answer + 1);
  gpu->is_asked = 1;
  __atomic_store_n(&gpu->box->request, REQUEST(gpu->number, entry, memory), __ATOMIC_RELEASE);
  if (!IDLE_NS || has_left(gpu)) launch(gpu);
}

// The kernel may leave just as a request comes. It is then launched again, and finds that request.
static int32_t await_answer(struct gpu *gpu) {
  uint64_t start = 0;
  for (uint32_t spins = 1; gpu->is_asked && !gpu->fault; spins++) {
    int is_gone = has_left(gpu);
    uint64_t answer = __atomic_load_n(&gpu->box->answer, __ATOMIC_ACQUIRE);
    if (NUMBER_OF(answer) == gpu->number) return gpu->is_asked = 0, STATUS_OF(answer);
    if (is_gone) launch(gpu);
    if (spins % (1 << 14) == 0) is_busy(gpu, start = start ? start : nanoseconds());
    relax();
  }
  return 0;
}

// Ends the kernel and waits for the queue, with a time limit, which the driver's own waits lack. Returns whether it is idle.
static int stop(struct gpu *gpu) {
  await_answer(gpu);
  if (gpu->box) __atomic_store_n(&gpu->box->request, REQUEST(NUMBER_OF(gpu->box->answer + 2), LEAVE, 0), __ATOMIC_RELEASE);
  for (uint64_t start = nanoseconds(); gpu->fault != GPU_TOO_SLOW && is_busy(gpu, start);) relax();
  return IN_CONTEXT(cuStreamQuery(gpu->queue)) != CUDA_ERROR_NOT_READY;
}

// Zeros, or 0. Running out of memory is no fault of the model's.
static address allocate_on_gpu(struct gpu *gpu, size_t bytes) {
  address memory = 0;
  int result = stop(gpu) ? IN_CONTEXT(cuMemAlloc_v2(&memory, bytes)) : CUDA_ERROR_OUT_OF_MEMORY;
  if (result == CUDA_ERROR_OUT_OF_MEMORY || !succeeds(gpu, result, GPU_ERROR)) return 0;
  TRY(cuMemsetD8Async(memory, 0, bytes, gpu->queue));
  return memory;
}

// What a kernel that cannot be stopped may still touch is never freed.
static void free_on_gpu(struct gpu *gpu, address memory) {
  if (memory && stop(gpu)) IN_CONTEXT(cuMemFree_v2(memory));
}

static void open_gpu(struct gpu *gpu, const char *weights) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW);
#define FIND(name, ...) && (*(void **)&cu.name = dlsym(driver, #name))
  if (!(driver FUNCTIONS(FIND))) return (void)(gpu->fault = GPU_NO_DRIVER);
  if (!succeeds(gpu, cu.cuInit(0), GPU_NO_DEVICE) || !succeeds(gpu, cu.cuDeviceGet(&gpu->device, 0), GPU_NO_DEVICE)) return;
  if (!succeeds(gpu, cu.cuDevicePrimaryCtxRetain(&gpu->context, gpu->device), GPU_NO_DEVICE)) return;

  // Each image follows its length. The driver refuses those for other GPUs.
  int result = 1;
  for (const char *image = pretick_image; result && result != CUDA_ERROR_OUT_OF_MEMORY && *(const int64_t *)image; image += 64 + *(const int64_t *)image)
    result = IN_CONTEXT(cuModuleLoadData(&gpu->module, image + 64));
  if (!succeeds(gpu, result, GPU_NO_CODE) || !TRY(cuModuleGetFunction(&gpu->function, gpu->module, "${SERVE}"))) return;
  gpu->blocks = 1;
  if (IS_WIDE) TRY(cuDeviceGetAttribute(&gpu->blocks, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, gpu->device));
  if (KEEPS_WEIGHTS) {
    int most = 0, taken = 0;
    TRY(cuDeviceGetAttribute(&most, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, gpu->device));
    TRY(cuFuncGetAttribute(&taken, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, gpu->function));
    TRY(cuFuncSetAttribute(gpu->function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, gpu->room = most - taken));
  }
  if (!TRY(cuStreamCreate(&gpu->queue, CU_STREAM_NON_BLOCKING))) return;
  if (!TRY(cuMemHostAlloc((void **)&gpu->box, sizeof *gpu->box + STAGED_BYTES, CU_MEMHOSTALLOC_DEVICEMAP))) return;
  memset(gpu->box, 0, sizeof *gpu->box + STAGED_BYTES);
  if (!TRY(cuMemHostGetDevicePointer_v2(&gpu->mapped_box, gpu->box, 0)) || !TRY(cuMemAlloc_v2(&gpu->weights, WEIGHT_BYTES))) return;
  if (TRY(cuMemcpyHtoDAsync_v2(gpu->weights, weights, WEIGHT_BYTES, gpu->queue))) stop(gpu);
}

static void close_gpu(struct gpu *gpu) {
  if (!gpu->context || (gpu->queue && !stop(gpu))) return;
  free_on_gpu(gpu, gpu->weights);
  if (gpu->box) IN_CONTEXT(cuMemFreeHost(gpu->box));
  if (gpu->queue) IN_CONTEXT(cuStreamDestroy_v2(gpu->queue));
  if (gpu->module) IN_CONTEXT(cuModuleUnload(gpu->module));
  cu.cuDevicePrimaryCtxRelease_v2(gpu->device);
}`;
