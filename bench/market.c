// Times a pipeline's C library on a file of events, one call for each. Prints the p50 and p99 in microseconds of all
// events, and then of those that end a message. Each time includes one reading of the clock.
#include "timed_pipeline.h"
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { PASSES = 3 };

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e6 + time.tv_nsec * 1e-3;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void report(double *times, size_t count) {
  qsort(times, count, sizeof *times, ascending);
  printf("%f %f\n", times[count / 2], times[count * 99 / 100]);
}

int main(int argc, char **argv) {
  FILE *file = argc == 2 ? fopen(argv[1], "rb") : 0;
  if (!file || fseek(file, 0, SEEK_END)) return 2;
  size_t count = ftell(file) / sizeof(timed_event), messages = 0;
  timed_event *events = malloc(count * sizeof *events);
  double *of_events = malloc(count * sizeof(double)), *of_messages = malloc(count * sizeof(double));
  timed_pipeline *pipeline = timed_pipeline_new();
  rewind(file);
  if (!pipeline || fread(events, sizeof *events, count, file) != count) return 2;
  for (int pass = 0; pass < PASSES; pass++) {
    timed_pipeline_reset(pipeline);
    messages = 0;
    for (size_t i = 0; i < count; i++) {
      double start = now();
      timed_pipeline_give(pipeline, events + i, 1);
      if (timed_pipeline_next(pipeline) > 0) return 1;
      of_events[i] = now() - start;
      if (events[i].flags & TIMED_FLAG_END) of_messages[messages++] = of_events[i];
    }
  }
  report(of_events, count);
  report(of_messages, messages);
}
