/** What all generated C begins with. */
export const PRELUDE = `#include <stdint.h>
#define KERNEL __attribute__((noinline)) void
#define SMALL_KERNEL static inline __attribute__((always_inline)) void
#define EXPORT __attribute__((visibility("default")))
#define WORD(offset) ((int64_t)*(int32_t *)(memory + offset))

#if defined(__x86_64__)
#define FLUSH_DENORMALS 0x8040
#define get_mode(mode) __asm__ volatile("stmxcsr %0" : "=m"(mode) : : "memory")
#define set_mode(mode) __asm__ volatile("ldmxcsr %0" : : "m"(mode) : "memory")
#define clock_ticks() (__builtin_ia32_lfence(), __builtin_ia32_rdtsc())
#define relax() __builtin_ia32_pause()
typedef uint32_t float_mode;
#elif defined(__aarch64__)
#define FLUSH_DENORMALS (1 << 24)
#define get_mode(mode) __asm__ volatile("mrs %0, fpcr" : "=r"(mode) : : "memory")
#define set_mode(mode) __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory")
#define clock_ticks() ({ uint64_t t; __asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(t)); t; })
#define relax() __asm__ volatile("yield")
typedef uint64_t float_mode;
#else
#error "Pretick's native code needs an x86-64 or Arm64 processor"
#endif

#define TIMED(offset, call) do { uint64_t start = clock_ticks(); call; *(uint64_t *)(memory + offset) += clock_ticks() - start; } while (0)

// Denormals are slow, so they count as zero while a model runs, and only then.
// Setting the mode is slow too, and a caller that flushes them already is spared it.
#define flushes(mode) (((mode) & FLUSH_DENORMALS) == FLUSH_DENORMALS)
static inline float_mode flush_denormals(void) {
  float_mode callers, ours;
  get_mode(callers);
  ours = callers | FLUSH_DENORMALS;
  if (!flushes(callers)) set_mode(ours);
  return callers;
}

#define GUARDED(name) static inline int32_t guarded_##name(const char *weights, char *memory) { \\
  float_mode callers = flush_denormals(); \\
  *(int32_t *)memory = 0; \\
  do_##name(weights, memory); \\
  if (!flushes(callers)) set_mode(callers); \\
  return *(int32_t *)memory; \\
}
#define ENTRY(name) GUARDED(name) \\
  EXPORT int32_t name(const char *weights, char *memory) { settle(memory); return guarded_##name(weights, memory); }
#define BACKGROUND_ENTRY(name, ...) GUARDED(name) \\
  EXPORT int32_t name(const char *weights, char *memory) { return post(guarded_##name, (&(struct background){__VA_ARGS__}), weights, memory); }`;
