/* Sends a node a second of invented changes to a book: engine RING */
#include <pretick_ring.h>
#include <time.h>

int main(int argc, char **argv) {
  pretick_sender sender;
  const char *symbols[] = {"BTCUSDT"};
  if (argc != 2) return fputs("give a ring\n", stderr), 2;
  if (pretick_sender_open(&sender, argv[1], symbols, 1, 65536) != 0) return perror(argv[1]), 1;
  for (int i = 0; i < 1000; i++, usleep(1000)) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t time = now.tv_sec * 1000000000 + now.tv_nsec;
    pretick_ring_event book[] = {
        {.time = time, .kind = PRETICK_RING_CLEAR},
        {.time = time, .kind = PRETICK_RING_ASK, .price = 100.1, .size = 5},
        {.time = time, .kind = PRETICK_RING_BID, .price = 100.0, .size = 1 + i % 9, .flags = PRETICK_RING_END},
    };
    if (pretick_wants_snapshots(&sender)) pretick_send(&sender, 0, book, 3);
    else pretick_send(&sender, 0, &book[2], 1);
  }
  pretick_sender_close(&sender);
  return 0;
}
