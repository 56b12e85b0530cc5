#include <stdio.h>

#include "gained_pipeline.h"

int main(void) {
  gained_pipeline *pipeline = gained_pipeline_new();
  gained_event bar = {.kind = GAINED_EVENT_COLUMN, .flags = GAINED_FLAG_END, .column = GAINED_COLUMN_PRETICK_S};
  puts(gained_feature_name(0));
  puts(gained_message(gained_pipeline_next(pipeline)));
  for (int i = 1; i <= 5; i++) {
    gained_stream_set_gain(gained_pipeline_stream(pipeline), &(float){i});
    bar.time = bar.price = i;
    gained_pipeline_give(pipeline, &bar, 1);
    if (gained_pipeline_next(pipeline) == 0 && gained_pipeline_signal(pipeline)->status == GAINED_STATUS_READY)
      printf("%g ", gained_pipeline_signal(pipeline)->score);
  }
  bar.column = 1;
  gained_pipeline_give(pipeline, &bar, 1);
  puts(gained_message(gained_pipeline_next(pipeline)));
  gained_pipeline_free(pipeline);
}
