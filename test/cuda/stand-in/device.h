// Lets g++ compile the CUDA that Pretick prints. The driver beside this file runs its threads.
#include <math.h>
#include <stdint.h>
#include <string.h>

struct alignas(16) uint4 { uint32_t x, y, z, w; };
struct Index { unsigned x; };

struct StandIn {
  Index thread, block, grid;
  uint4 *dynamic_shared;
  void (*barrier)(int line);
  uint64_t (*exchange)(uint64_t value, int lane);
  uint64_t (*clock)();
  void (*trap)();
};

#ifndef IS_DRIVER
#define VISIBLE __attribute__((visibility("default")))
extern "C" { VISIBLE StandIn stand_in; }

#define __device__
#define __constant__
#define __global__ VISIBLE
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
// The driver swaps this section for each block.
#define __shared__ __attribute__((section("shared")))
extern "C" char __start_shared[], __stop_shared[];
extern "C" { VISIBLE char *shared_section[] = {__start_shared, __stop_shared}; }

#define AS_WRITTEN
#define threadIdx stand_in.thread
#define blockIdx stand_in.block
#define gridDim stand_in.grid
#define on_chip stand_in.dynamic_shared
#define __syncthreads() stand_in.barrier(__LINE__)
#define nanoseconds() stand_in.clock()
#define __trap() stand_in.trap()
#define __threadfence() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#define __threadfence_system() __atomic_thread_fence(__ATOMIC_ACQ_REL)
#define __ldcv(address) (*(address))
#define atomicAdd(address, value) __atomic_fetch_add(address, value, __ATOMIC_RELAXED)
// A fault, for the test of the first-use check.
#ifdef COMPUTES_WRONGLY
#define fmaf(a, b, c) (fmaf(a, b, c) + 0.01f)
#endif

template <class T> static inline T __shfl_sync(unsigned, T value, int lane) {
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof value);
  bits = stand_in.exchange(bits, lane % 32);
  memcpy(&value, &bits, sizeof value);
  return value;
}

static inline int __dp4a(int a, int b, int sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += (int8_t)(a >> shift) * (int8_t)(b >> shift);
  return sum;
}
#endif
