// Plays a file of events through a pipeline's C library, and writes each row's score to the standard output as a double.
#include <stdio.h>

#include "alpha_pipeline.h"

int main(int count, char **args) {
  FILE *file = count == 2 ? fopen(args[1], "rb") : NULL;
  alpha_pipeline *pipeline = alpha_pipeline_new();
  if (!file || !pipeline) {
    fputs(file ? "the library is for another CPU, or memory is short\n" : "usage: signals EVENTS\n", stderr);
    return 1;
  }
  const alpha_signal *signal = alpha_pipeline_signal(pipeline);
  alpha_event events[256];
  for (size_t given; (given = fread(events, sizeof *events, 256, file)) > 0;) {
    int32_t status = alpha_pipeline_give(pipeline, events, given);
    while (status == 0 && (status = alpha_pipeline_next(pipeline)) == 0) {
      fwrite(&signal->score, sizeof signal->score, 1, stdout);
      status = alpha_pipeline_prepare(pipeline);
    }
    if (status != ALPHA_NO_ROW) {
      fprintf(stderr, "%s\n", alpha_message(status));
      return 1;
    }
  }
  alpha_pipeline_free(pipeline);
  return ferror(file) || fflush(stdout);
}
