/* Prints a node's next signals: signals RING COUNT */
#include <pretick_ring.h>

int main(int argc, char **argv) {
  pretick_reader reader;
  pretick_ring_signal signal;
  if (argc != 3) return fputs("give a ring and a count\n", stderr), 2;
  if (pretick_reader_open(&reader, argv[1]) != 0) return perror(argv[1]), 1;
  for (long left = atol(argv[2]), idle = 0; left > 0;) {
    if (pretick_read(&reader, &signal)) {
      printf("%s %s %+d %g\n", reader.names[signal.pipeline], reader.names[signal.symbol], signal.side, signal.score);
      left--;
    } else if (++idle % 10000000 == 0 && pretick_reader_state(&reader) != PRETICK_RING_RUNNING) break;
  }
  printf("missed %llu\n", (unsigned long long)reader.missed);
  pretick_reader_close(&reader);
  return 0;
}
