// Prints the median microseconds of three passes over a file: of rows if INPUTS and OUTPUTS give a model's widths, or else of events.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifdef INPUTS
#include "timed_model.h"

static int pass(const void *rows, size_t bytes) {
  size_t count = bytes / (INPUTS * sizeof(float)), answered;
  timed_predictor *predictor = timed_predictor_new();
  float *answers = malloc(count * OUTPUTS * sizeof(float));
  int status = timed_predict(predictor, count, rows, answers, &answered);
  free(answers);
  timed_predictor_free(predictor);
  return status;
}
#else
#include "timed_pipeline.h"

static int pass(const void *events, size_t bytes) {
  timed_pipeline *pipeline = timed_pipeline_new();
  int status = timed_pipeline_give(pipeline, events, bytes / sizeof(timed_event));
  while (status == 0) status = timed_pipeline_next(pipeline);
  timed_pipeline_free(pipeline);
  return status != TIMED_NO_ROW;
}
#endif

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e6 + time.tv_nsec * 1e-3;
}

int main(int argc, char **argv) {
  FILE *file = argc == 2 ? fopen(argv[1], "rb") : 0;
  if (!file || fseek(file, 0, SEEK_END)) return 2;
  size_t bytes = ftell(file);
  void *data = malloc(bytes);
  rewind(file);
  if (fread(data, 1, bytes, file) != bytes) return 2;
  double times[3];
  for (int i = 0; i < 3; i++) {
    double start = now();
    if (pass(data, bytes)) return 1;
    times[i] = now() - start;
  }
  printf("%f\n", fmax(fmin(times[0], times[1]), fmin(fmax(times[0], times[1]), times[2])));
}
