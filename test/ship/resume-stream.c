/* resume-stream IN OUT FIRST LAST: restores IN, prints the answers to those ticks, and writes its snapshot to OUT. */
#include <stdio.h>
#include <stdlib.h>

#include "mixed_model.h"

int main(int count, char **args) {
  static char bytes[4096];
  if (count != 5 || mixed_stream_max_snapshot() > sizeof bytes) return 1;
  mixed_stream *stream = mixed_stream_new();
  size_t size = fread(bytes, 1, sizeof bytes, fopen(args[1], "rb"));
  int32_t status = mixed_stream_restore(stream, bytes, size);
  if (status) return puts(mixed_message(status)) < 0;
  for (int tick = atoi(args[3]); tick < atoi(args[4]); tick++) {
    *mixed_stream_input_long(stream) = tick;
    *mixed_stream_input_short(stream) = tick * tick;
    *mixed_stream_input_now(stream) = -tick;
    if (mixed_stream_tick(stream) == MIXED_READY) printf("%.0f\n", *mixed_stream_output_y(stream));
  }
  size = mixed_stream_snapshot(stream, bytes, mixed_stream_max_snapshot());
  for (size_t capacity = 0; capacity < size; capacity++) {
    char small[sizeof bytes] = {0};
    if (mixed_stream_snapshot(stream, small, capacity) != 0) return 2;
    for (size_t i = capacity; i < size; i++)
      if (small[i]) return 3;
  }
  return fwrite(bytes, 1, size, fopen(args[2], "wb")) != size;
}
