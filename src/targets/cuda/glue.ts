// The hand-written part of a GPU's code. Block 0 runs the routines as a CPU would, and calls on the other blocks for wide jobs.
import { PIECE, SERVE } from "./protocol.ts";

/** NVRTC has no headers. */
export const DEVICE_TYPES = `#ifdef __CUDACC__
// Not every model uses all of the glue.
#pragma nv_diag_suppress 177
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long long uint64_t;
#define AS_WRITTEN _Pragma("unroll 1")
extern __shared__ uint4 on_chip[];
static __device__ __forceinline__ uint64_t nanoseconds() {
  uint64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}
#endif`;

export const DEVICE_PRELUDE = `#define restrict __restrict__
#define INLINE static __device__ __forceinline__
#define ROUTINE static __device__ __noinline__ void
#define TILE ROUTINE
#define LANE (threadIdx.x % 32)
#define WARP (threadIdx.x / 32)
#define WORD(offset) ((int64_t)*(int32_t *)(memory + offset))
#define shuffle(value, lane) __shfl_sync(0xffffffff, value, lane)
// Neighbouring tiles go to different blocks, so that few tiles still use many multiprocessors.
#define ON_GRID(tiles) AS_WRITTEN for (int tile = WARP * gridDim.x + blockIdx.x; tile < tiles; tile += WARPS * gridDim.x)
#define ON_BLOCK(tiles) AS_WRITTEN for (int tile = blockIdx.x ? tiles : WARP; tile < tiles; tile += WARPS)
// The first barrier lets every thread finish reading the words that the call may change.
#define ON_THREAD(...) do { __syncthreads(); if (threadIdx.x == 0) { __VA_ARGS__; } __syncthreads(); } while (0)

template <class To, class From> INLINE To bitcast(From from) { To to; memcpy(&to, &from, sizeof to); return to; }
template <class T> INLINE T either(bool first, T a, T b) { return first ? a : b; }
INLINE void move_bytes(void *to, const void *from, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    int64_t at = to < from ? i : count - 1 - i;
    ((char *)to)[at] = ((const char *)from)[at];
  }
}

static __device__ uint32_t arrived, requests_seen;
static __device__ struct { int job; char *memory; } order;
// As arguments, these would hold registers through every call, and so would each address that is made of them.
static __shared__ const char *weights;
static __shared__ char *memory;
static __shared__ uint4 *staging;
static __shared__ uint64_t request;

// All the blocks' additions come to 2^31, so the top bit turns with the last, and the counter needs no reset.
ROUTINE sync_grid() {
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    uint32_t before = atomicAdd(&arrived, blockIdx.x ? 1 : 0x80000000u - (gridDim.x - 1)), seen = 0;
    uint64_t deadline = 0;
    for (uint32_t spins = 1; !((*(volatile uint32_t *)&arrived ^ before) >> 31); spins++) {
      if (spins % 1024) continue;
      // Block 0 may answer many requests alone, and each starts the time again. The host gives up first.
      uint32_t now_seen = *(volatile uint32_t *)&requests_seen;
      if (!deadline || now_seen != seen) seen = now_seen, deadline = nanoseconds() + 2 * WAIT_NS;
      if (nanoseconds() > deadline) __trap();
    }
    __threadfence();
  }
  __syncthreads();
}

// The host writes pinned memory behind the caches' backs.
INLINE void take(int tile, char *to, int64_t staged, int pieces) {
  int piece = 32 * tile + LANE;
  if (piece < pieces) ((uint4 *)to)[piece] = __ldcv(staging + staged / ${PIECE} + piece);
}

INLINE void give(int tile, const char *from, int64_t staged, int pieces) {
  int piece = 32 * tile + LANE;
  if (piece < pieces) staging[staged / ${PIECE} + piece] = ((const uint4 *)from)[piece];
  __threadfence_system();
}

ROUTINE run_job(int job);

INLINE void share(int job) {
  if (threadIdx.x == 0) order.job = job, order.memory = memory;
  sync_grid();
  run_job(job);
}`;

/** Needs `SITES`, and the table `sites`: for each call, the weights that one of its tiles reads and no other does. */
export const WEIGHTS_ON_CHIP = `static __shared__ int places[SITES];

// A tile always runs on the same block, which keeps its weights for as many of the calls as it has room for.
INLINE void keep_on_chip(const char *weights, int room) {
  for (int i = 0, used = 0; i < SITES; i++) {
    site own = sites[i];
    int pieces = own.bytes / ${PIECE}, wanted = (own.tiles + gridDim.x - 1) / gridDim.x * pieces;
    bool fits = used + wanted <= room / ${PIECE};
    if (threadIdx.x == 0) places[i] = fits ? used : -1;
    if (!fits) continue;
    ON_GRID(own.first + own.tiles) if (tile >= own.first) for (int piece = LANE; piece < pieces; piece += 32)
      on_chip[used + (tile - own.first) / gridDim.x * pieces + piece] = ((const uint4 *)(weights + own.offset))[(int64_t)(tile - own.first) * pieces + piece];
    used += wanted;
  }
}

// Where the call's weights would begin, for this tile to find its own.
INLINE const char *weights_for(int i, int tile, int bytes, const char *usual) {
  if (places[i] < 0) return usual;
  return (const char *)((uint64_t)(on_chip + places[i]) + ((int64_t)(tile / gridDim.x) - tile) * bytes);
}`;

export const NO_WEIGHTS_ON_CHIP = "#define keep_on_chip(weights, room)";

/** Needs `run_entry`. `served` is the number of the last request that was answered, and `launch` counts the launches. */
export const SERVE_REQUESTS = `extern "C" __global__ void __launch_bounds__(THREADS, 1) ${SERVE}(const char *own_weights, mailbox *box, uint32_t served, uint64_t launch, int room) {
  if (threadIdx.x == 0) weights = own_weights, staging = (uint4 *)(box + 1);
  keep_on_chip(own_weights, room);
  __syncthreads();
  while (blockIdx.x > 0) {
    sync_grid();
    if (order.job < 0) return;
    ON_THREAD(memory = order.memory);
    run_job(order.job);
  }
  for (;;) {
    if (threadIdx.x == 0) {
      uint64_t deadline = nanoseconds() + IDLE_NS, word;
      while (NUMBER_OF(word = box->request) == served && nanoseconds() < deadline) {}
      __threadfence_system();
      request = NUMBER_OF(word) == served ? REQUEST(0, LEAVE, 0) : word;
      memory = MEMORY_OF(request);
      if (memory) *(int32_t *)memory = 0;
      requests_seen++;
    }
    __syncthreads();
    if (ENTRY_OF(request) == LEAVE) break;
    run_entry(ENTRY_OF(request));
    __syncthreads();
    if (threadIdx.x == 0) {
      __threadfence_system();
      box->answer = ANSWER(served = NUMBER_OF(request), *(int32_t *)memory);
    }
    if (!IDLE_NS) break;
  }
  if (threadIdx.x == 0) order.job = -1;
  sync_grid();
  if (threadIdx.x == 0) __threadfence_system(), box->last_to_leave = launch;
}`;
