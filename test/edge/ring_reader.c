/* Prints each signal of a ring as a line of JSON, until the node has gone. It is compiled as C and as C++. With a second
 * argument, it then waits until the node has been started again. */
#include <pretick_ring.h>

int main(int argc, char **argv) {
  const char *states[] = {"running", "stopped", "died", "restarted"};
  pretick_reader reader;
  pretick_ring_signal signal;
  pretick_ring_state state;
  if (pretick_reader_open(&reader, argv[1]) != 0) return perror("open"), 1;
  pretick_reader_rewind(&reader);
  do {
    state = pretick_reader_state(&reader);
    while (pretick_read(&reader, &signal)) {
      printf("[\"%s\",\"%s\",%llu,\"%lld\",%d,%d,", reader.names[signal.pipeline], reader.names[signal.symbol],
             (unsigned long long)signal.sequence, (long long)signal.time, signal.status, signal.side);
      if (signal.score == signal.score) printf("%.17g,\"%s\"]\n", signal.score, signal.release);
      else printf("null,\"%s\"]\n", signal.release);
    }
    fflush(stdout);
    usleep(5000);
  } while (state == PRETICK_RING_RUNNING);
  printf("[\"%s\",%llu]\n", states[state], (unsigned long long)reader.missed);
  fflush(stdout);
  if (argc > 2) {
    while (pretick_reader_state(&reader) != PRETICK_RING_RESTARTED) usleep(5000);
    puts("[\"restarted\"]");
  }
  pretick_reader_close(&reader);
  return 0;
}
