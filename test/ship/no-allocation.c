/* Makes every call of a pipeline, and prints how many allocations came with its start, and how many after. */
#include <stdio.h>
#include <stdlib.h>

#include "alpha_pipeline.h"

static int allocations;

/* These replace glibc's own, so they also count what the C library allocates for us. */
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t), *__libc_memalign(size_t, size_t);
void *malloc(size_t size) { return allocations++, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return allocations++, __libc_calloc(count, size); }
void *realloc(void *block, size_t size) { return allocations++, __libc_realloc(block, size); }
void *aligned_alloc(size_t alignment, size_t size) { return allocations++, __libc_memalign(alignment, size); }

#define REQUIRE(condition) if (!(condition)) return fprintf(stderr, "not so: %s\n", #condition)

int main(void) {
  static alpha_event events[1 << 17];
  size_t count = fread(events, sizeof *events, 1 << 17, fopen("events", "rb")), half = count / 2;
  char *snapshot = malloc(alpha_pipeline_max_snapshot());
  allocations = 0;
  alpha_pipeline *pipeline = alpha_pipeline_new();
  const alpha_signal *signal = alpha_pipeline_signal(pipeline);
  int at_start = allocations, ready = 0;

  REQUIRE(alpha_pipeline_give(pipeline, events, half) == 0);
  REQUIRE(alpha_pipeline_give(pipeline, events, half) == ALPHA_UNTAKEN);
  while (alpha_pipeline_next(pipeline) == 0) {
    ready += signal->status == ALPHA_STATUS_READY;
    int32_t status = ready % 2 ? alpha_pipeline_prepare(pipeline) : ALPHA_MORE_TO_PREPARE;
    while (status == ALPHA_MORE_TO_PREPARE) status = alpha_pipeline_prepare_step(pipeline);
    REQUIRE(status == 0);
  }
  size_t size = alpha_pipeline_snapshot(pipeline, snapshot, alpha_pipeline_max_snapshot());
  alpha_pipeline_reset(pipeline);
  REQUIRE(alpha_pipeline_restore(pipeline, snapshot, size - 1) == ALPHA_DAMAGED);
  REQUIRE(alpha_pipeline_restore(pipeline, snapshot, size) == 0);
  REQUIRE(alpha_pipeline_snapshot(pipeline, snapshot, size - 1) == 0);
  REQUIRE(alpha_pipeline_give(pipeline, events + half, count - half) == 0);
  REQUIRE(alpha_pipeline_latest(pipeline) == 0);
  REQUIRE(alpha_pipeline_latest(pipeline) == ALPHA_NO_ROW);
  REQUIRE(alpha_pipeline_status_of(pipeline, 0) == ALPHA_STATUS_READY);
  double last_score = signal->score;

  int64_t later = events[count - 1].time + 20000000;
  REQUIRE(alpha_pipeline_give_trade(pipeline, ALPHA_INSTRUMENTS, later, 100, 1, 1) == ALPHA_NO_INSTRUMENT);
  REQUIRE(alpha_pipeline_give_trade(pipeline, 0, later, 100, 1, 1) == 0 && alpha_pipeline_latest(pipeline) == 0);
  alpha_level bids[] = {{99, 1}, {98, 1}}, asks[] = {{101, 1}};
  REQUIRE(alpha_pipeline_give_levels(pipeline, 0, later, bids, 2, asks, 1) == 0 && alpha_pipeline_latest(pipeline) <= 0);
  REQUIRE(alpha_pipeline_give_trade(pipeline, 0, later + 20000000, 100, 1, 0) == 0 && alpha_pipeline_latest(pipeline) == 0);
  REQUIRE(signal->bid == 99 && signal->ask == 101);

  int after_start = allocations - at_start;
  alpha_pipeline_free(pipeline);
  printf("[%d, %d, %d, %.17g]", at_start, after_start, ready, last_score);
}
