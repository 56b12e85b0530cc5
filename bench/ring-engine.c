/* engine EVENTS SIGNALS COUNT GAP CPU sends a message every GAP nanoseconds. It reads the signals from their ring, or from JSON
 * lines on standard input if SIGNALS is "-". Then it prints when each message left and when its signal came, or 0. */
#define _GNU_SOURCE
#include <pretick_ring.h>
#include <poll.h>
#include <sched.h>
#include <time.h>

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void read_lines(int64_t until, int64_t *received) {
  static char text[1 << 16];
  static size_t held;
  struct pollfd input = {0, POLLIN, 0};
  for (int64_t left; (left = until - now()) > 0;) {
    if (ppoll(&input, 1, &(struct timespec){0, left}, 0) <= 0) continue;
    ssize_t count = read(0, text + held, sizeof text - held);
    if (count <= 0) exit(1);
    int64_t at = now();
    char *line = text;
    held += count;
    for (char *end; (end = memchr(line, '\n', text + held - line)); line = end + 1)
      received[atol(strstr(line, "\"sequence\":") + 11)] = at;
    memmove(text, line, held -= line - text);
  }
}

int main(int argc, char **argv) {
  pretick_sender sender;
  pretick_reader reader;
  pretick_ring_signal signal;
  long count = atol(argv[3]), gap = atol(argv[4]);
  int uses_lines = strcmp(argv[2], "-") == 0;
  int64_t *sent = malloc(16 * count), *received = sent + count;
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  CPU_SET(atoi(argv[5]), &cpus);
  sched_setaffinity(0, sizeof cpus, &cpus);
  for (long i = 0; i < count; i++) sent[i] = i, received[i] = 0;
  if (pretick_sender_open(&sender, argv[1], 0, 0, 65536) || (!uses_lines && pretick_reader_open(&reader, argv[2])))
    return perror("ring"), 1;
  while (!pretick_wants_snapshots(&sender)) usleep(1000);

  for (long i = 0; i < count; i++) {
    int64_t time = 1700000000000000000 + i * 10000000;
    double bid = 100 + 0.01 * (rand() % 3);
    pretick_ring_event events[] = {
        {time, 0, 0, PRETICK_RING_CLEAR},
        {time, bid, 1 + rand() % 9, PRETICK_RING_BID},
        {time, bid + 0.01, 1 + rand() % 9, PRETICK_RING_ASK},
        {time, bid, 1 + rand() % 3, PRETICK_RING_BUY + rand() % 2, PRETICK_RING_END},
    };
    sent[i] = now();
    pretick_send(&sender, 0, events, 4);
    if (uses_lines) read_lines(sent[i] + gap, received);
    else
      for (long spins = 1; spins % 256 || now() < sent[i] + gap; spins++)
        if (pretick_read(&reader, &signal)) received[signal.sequence] = now();
  }
  for (long i = 0; i < count; i++) printf("%lld %lld\n", (long long)sent[i], (long long)received[i]);
  return 0;
}
