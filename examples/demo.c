// The C side of demo.js. `demo EVENTS ROWS BURST SPACING` plays a file of events through the library, and writes each row's
// score and features to ROWS as doubles. It then prints p50 and p99 in microseconds, for lone messages and for bursts.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "demo_pipeline.h"

static double micros(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e6 + time.tv_nsec * 1e-3;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void write_rows(demo_pipeline *pipeline, const demo_event *events, size_t count, FILE *rows) {
  demo_pipeline_give(pipeline, events, count);
  while (demo_pipeline_next(pipeline) == 0) {
    fwrite(&demo_pipeline_signal(pipeline)->score, sizeof(double), 1, rows);
    fwrite(demo_pipeline_features(pipeline), sizeof(double), DEMO_FEATURES, rows);
  }
}

// A burst begins after a pause, and its messages are due `spacing` microseconds apart. A time runs from when its message
// was due, so it includes any wait behind earlier ones, and one reading of the clock. Only rows with a score count.
static void time_messages(demo_pipeline *pipeline, const demo_event *events, size_t count, int burst, double spacing) {
  const double pause = 20;
  double *times = malloc(count * sizeof *times), due = 0;
  size_t scored = 0;
  demo_pipeline_reset(pipeline);
  for (size_t message = 0, first = 0, end = 1; end <= count; end++) {
    if (!(events[end - 1].flags & DEMO_FLAG_END)) continue;
    int begins_burst = message++ % burst == 0;
    due = begins_burst ? micros() + pause : due + spacing;
    while (micros() < due) {}
    if (begins_burst) due = micros();
    demo_pipeline_give(pipeline, events + first, end - first);
    if (demo_pipeline_next(pipeline) != 0) exit(2);
    if (demo_pipeline_signal(pipeline)->status == DEMO_STATUS_READY) times[scored++] = micros() - due;
    first = end;
  }
  qsort(times, scored, sizeof *times, ascending);
  printf("%f %f\n", times[scored / 2], times[scored * 99 / 100]);
  free(times);
}

int main(int argc, char **argv) {
  if (argc != 5) return fputs("usage: demo EVENTS ROWS BURST SPACING\n", stderr), 2;
  FILE *file = fopen(argv[1], "rb"), *rows = fopen(argv[2], "wb");
  if (!file || !rows || fseek(file, 0, SEEK_END) != 0) return perror("demo"), 2;
  size_t count = ftell(file) / sizeof(demo_event);
  demo_event *events = malloc(count * sizeof *events);
  demo_pipeline *pipeline = demo_pipeline_new();
  rewind(file);
  if (!events || !pipeline || fread(events, sizeof *events, count, file) != count) return perror("demo"), 2;

  write_rows(pipeline, events, count, rows);
  if (fclose(rows) != 0) return perror("demo"), 2;
  time_messages(pipeline, events, count, 1, 0);
  time_messages(pipeline, events, count, atoi(argv[3]), atof(argv[4]));
}
