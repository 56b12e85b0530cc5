// Reads events, and writes each row's score.
#include <stdio.h>
#include "alpha_pipeline.h"

int main(void) {
  alpha_pipeline *pipeline = alpha_pipeline_new();
  alpha_event event;
  while (fread(&event, sizeof event, 1, stdin)) {
    alpha_pipeline_give(pipeline, &event, 1);
    while (alpha_pipeline_next(pipeline) == 0) fwrite(&alpha_pipeline_signal(pipeline)->score, sizeof(double), 1, stdout);
  }
  return 0;
}
