import { DETACHED, MORE_TO_PREPARE, SETTLE, START_THREADS } from "../../runtime/manifest.ts";

export const NO_THREADS = `#define settle(memory)
#define post(task, background, weights, memory) (task(weights, memory), -1)`;

/**
 * Runs a job's lanes on spinning threads. Any thread may take any lane's next task, and does when that lane's own
 * thread is asleep or has lost its core, so a job never waits for a thread that is not running.
 */
export const THREAD_POOL = `#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

enum { PATIENT_SPINS = 128, SPINS_BEFORE_YIELD = 4096, IDLE_NANOS = 2000000, CYCLES_WORTH_A_WAKE = 200000 };
enum { TRIAL_RUNS = 12, MOST_RUNS_BETWEEN_TRIALS = 8192 };

typedef int32_t entry(const char *weights, char *memory);

// See BACKGROUND_ENTRIES. The last two may be null.
struct background { entry *step; void (*detached)(const char *weights, char *memory); entry *keep; };

struct job {
  void (*task)(int task, const char *weights, char *memory);
  const int32_t (*needs)[THREADS];
  int32_t starts[THREADS + 1];
  int64_t cycles;
  struct pace *pace;
};

// Whether a job runs on one thread for now, and the trial that decides it: the times of its runs, shared and alone.
struct pace { int alone, until_trial, interval; int64_t times[2][TRIAL_RUNS]; };

// In the high half of a lane's state, which run it speaks of; in the low, twice the tasks done, plus one while one runs.
struct lane { _Alignas(128) _Atomic uint64_t state; };
struct run { const struct job *job; const char *weights; char *memory; uint64_t epoch; struct lane *lanes; int alone; };

static struct {
  struct lane lanes[THREADS];
  _Alignas(128) _Atomic uint64_t epoch;
  const struct job *_Atomic job;
  const char *_Atomic weights;
  char *_Atomic memory;
  _Atomic int stopping;
  // One background task at a time. Only who sets its memory may fill in the rest.
  _Alignas(128) char *_Atomic background_memory;
  // While its work is detached, a call can take the stream back at once. The worker still needs its memory to exist.
  char *_Atomic detached_memory;
  _Atomic int posted, recalled, detached;
  struct background background;
  const char *background_weights;
  _Alignas(128) _Atomic int taken, spinning, sleeping, workers, pinned;
  int64_t last_missed;
  pthread_t threads[THREADS];
  pthread_mutex_t lock;
  pthread_cond_t wake;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};

static int64_t nanos(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000ll + now.tv_nsec;
}

static void back_off(int64_t spins) {
  if (spins < SPINS_BEFORE_YIELD) relax(); else sched_yield();
}

static void wake_workers(void) {
  pthread_mutex_lock(&pool.lock);
  pthread_cond_broadcast(&pool.wake);
  pthread_mutex_unlock(&pool.lock);
}

// Returns once that many of the lane's tasks are done. A lane's own thread has no patience.
static void advance(const struct run *run, int lane, int32_t tasks, int patience) {
  _Atomic uint64_t *state = &run->lanes[lane].state;
  for (int64_t spins = 0;; spins++) {
    uint64_t seen = atomic_load_explicit(state, memory_order_acquire);
    if (seen >= run->epoch + 2 * tasks) return;
    if (seen & 1 || spins < patience) { back_off(spins); continue; }
    uint64_t now = seen < run->epoch ? run->epoch : seen;
    int task = run->job->starts[lane] + (now - run->epoch) / 2;
    for (int other = 0; other < THREADS; other++)
      if (run->job->needs[task][other]) advance(run, other, run->job->needs[task][other], run->alone ? 0 : PATIENT_SPINS);
    if (!atomic_compare_exchange_strong(state, &seen, now + 1)) { spins = 0; continue; }
    run->job->task(task, run->weights, run->memory);
    atomic_store_explicit(state, now + 2, memory_order_release);
  }
}

static void finish(const struct run *run, int lane, int patience) {
  int32_t tasks = run->job->starts[lane + 1] - run->job->starts[lane];
  if (tasks) advance(run, lane, tasks, patience);
}

static void run_alone(const struct job *job, const char *weights, char *memory) {
  struct lane lanes[THREADS];
  struct run run = {job, weights, memory, 1ull << 32, lanes, 1};
  for (int lane = 0; lane < THREADS; lane++) atomic_init(&lanes[lane].state, 0);
  for (int lane = 0; lane < THREADS; lane++) finish(&run, lane, 0);
}

static void run_shared(const struct job *job, const char *weights, char *memory) {
  uint64_t epoch = atomic_load_explicit(&pool.epoch, memory_order_relaxed) + (1ull << 32);
  struct run run = {job, weights, memory, epoch, pool.lanes, !pool.spinning};
  atomic_store_explicit(&pool.job, job, memory_order_release);
  atomic_store_explicit(&pool.weights, weights, memory_order_release);
  atomic_store_explicit(&pool.memory, memory, memory_order_release);
  atomic_store_explicit(&pool.epoch, epoch, memory_order_release);
  if (pool.sleeping) {
    // Waking takes longer than a small job, and pays only if more are coming.
    int64_t now = nanos();
    if (job->cycles > CYCLES_WORTH_A_WAKE || now - pool.last_missed < IDLE_NANOS / 4) wake_workers();
    pool.last_missed = now;
  }
  for (int lane = 0; lane < THREADS; lane++) finish(&run, lane, lane && !run.alone ? PATIENT_SPINS : 0);
  // Close every lane, so that a thread that comes late finds nothing to do.
  for (int lane = 0; lane < THREADS; lane++) atomic_store_explicit(&pool.lanes[lane].state, epoch + 0xfffffffe, memory_order_release);
}

// Where the system has put the threads on cores that are far apart, a small job is quicker on one. So now and then a few
// runs are timed, then a few in the other way.
static void run_at_pace(const struct job *job, const char *weights, char *memory) {
  struct pace *pace = job->pace;
  int trial = -pace->until_trial--;
  int alone = pace->alone ^ (trial >= TRIAL_RUNS);
  if (trial == 0 && alone) wake_workers();
  int64_t start = trial < 0 ? 0 : clock_ticks();
  (alone ? run_alone : run_shared)(job, weights, memory);
  if (trial < 0) return;
  pace->times[alone][trial % TRIAL_RUNS] = clock_ticks() - start;
  if (trial + 1 < 2 * TRIAL_RUNS) return;
  int wins = 0;
  for (int i = 0; i < TRIAL_RUNS; i++) wins += pace->times[1][i] < pace->times[0][i];
  pace->alone = 2 * wins > TRIAL_RUNS;
  if (pace->interval < MOST_RUNS_BETWEEN_TRIALS) pace->interval = 2 * pace->interval + 32;
  pace->until_trial = pace->interval;
}

static void run_job(const struct job *job, const char *weights, char *memory) {
  if (atomic_exchange(&pool.taken, 1)) return run_alone(job, weights, memory);
  (pool.pinned || job->cycles > CYCLES_WORTH_A_WAKE ? run_shared : run_at_pace)(job, weights, memory);
  atomic_store_explicit(&pool.taken, 0, memory_order_release);
}

static void work_in_background(struct background background, const char *weights, char *memory) {
  int32_t status;
  do {
    status = background.step(weights, memory);
    if (status != ${DETACHED} || !background.detached) continue;
    pool.detached_memory = memory;
    pool.detached = 1;
    background.detached(weights, memory);
    int is_ours = atomic_exchange(&pool.detached, 0);
    pool.detached_memory = 0;
    if (!is_ours) return;
    status = background.keep(weights, memory);
  } while (status == ${MORE_TO_PREPARE} && !pool.recalled && !pool.stopping);
  pool.background_memory = 0;
}

static void *work(void *argument) {
  int lane = (intptr_t)argument;
  uint64_t seen = 0;
  flush_denormals();
  pool.spinning++;
  for (int64_t spins = 0, idle_since = 0; !pool.stopping; spins++) {
    uint64_t epoch = atomic_load_explicit(&pool.epoch, memory_order_acquire);
    if (epoch != seen) {
      struct run run = {pool.job, pool.weights, pool.memory, seen = epoch, pool.lanes, 0};
      finish(&run, lane, 0);
      spins = 0;
    } else if (pool.posted && !pool.detached_memory && atomic_exchange(&pool.posted, 0)) {
      pool.spinning--;
      work_in_background(pool.background, pool.background_weights, pool.background_memory);
      pool.spinning++;
      spins = 0;
    } else if (spins <= SPINS_BEFORE_YIELD || nanos() - idle_since < IDLE_NANOS) {
      if (spins == SPINS_BEFORE_YIELD) idle_since = nanos();
      back_off(spins);
    } else {
      pthread_mutex_lock(&pool.lock);
      pool.spinning--, pool.sleeping++;
      if (!pool.stopping && !pool.posted) pthread_cond_wait(&pool.wake, &pool.lock);
      pool.sleeping--, pool.spinning++;
      pthread_mutex_unlock(&pool.lock);
      spins = 0;
    }
  }
  return 0;
}

EXPORT void ${START_THREADS}(const int32_t *cpus, int32_t pinned, int32_t most) {
  int wanted = most > 0 && most < THREADS ? most : THREADS;
  if (pinned) pool.pinned = 1;
  sigset_t all, callers;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &callers);
  pthread_mutex_lock(&pool.lock);
#ifdef __linux__
  cpu_set_t set;
  if (!pinned && !sched_getaffinity(0, sizeof set, &set) && CPU_COUNT(&set) < wanted) wanted = CPU_COUNT(&set);
#endif
  while (pool.workers + 1 < wanted && !pthread_create(&pool.threads[pool.workers], 0, work, (void *)(intptr_t)(pool.workers + 1))) pool.workers++;
#ifdef __linux__
  for (int i = 0; i < pinned && i < pool.workers; i++) {
    CPU_ZERO(&set);
    CPU_SET(cpus[i], &set);
    pthread_setaffinity_np(pool.threads[i], sizeof set, &set);
  }
#endif
  pthread_mutex_unlock(&pool.lock);
  pthread_sigmask(SIG_SETMASK, &callers, 0);
}

__attribute__((destructor)) static void stop_threads(void) {
  pool.stopping = 1;
  wake_workers();
  for (int i = 0; i < pool.workers; i++) pthread_join(pool.threads[i], 0);
}

// Takes background work back, at once if it has not begun or is detached, and else after the slice under way.
static inline void settle(char *memory) {
  for (int64_t spins = 0; atomic_load_explicit(&pool.background_memory, memory_order_acquire) == memory; spins++)
    if ((pool.posted && atomic_exchange(&pool.posted, 0)) || (pool.detached && atomic_exchange(&pool.detached, 0))) pool.background_memory = 0;
    else pool.recalled = 1, back_off(spins);
}

EXPORT void ${SETTLE}(char *memory) {
  settle(memory);
  for (int64_t spins = 0; pool.detached_memory == memory; spins++) back_off(spins);
}

// Has a worker take steps for as long as more is left. With none free, it calls \`task\` itself.
static inline int32_t post(entry *task, const struct background *background, const char *weights, char *memory) {
  char *nobody = 0;
  settle(memory);
  // The host keeps only the last stream's memory alive.
  char *busy = pool.detached_memory;
  if (!pool.workers || (busy && busy != memory) || !atomic_compare_exchange_strong(&pool.background_memory, &nobody, memory)) return task(weights, memory), -1;
  pool.recalled = 0;
  pool.background = *background;
  pool.background_weights = weights;
  pool.posted = 1;
  if (pool.sleeping) wake_workers();
  return 0;
}`;
