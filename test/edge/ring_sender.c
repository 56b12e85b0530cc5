/* ring_sender RING CAPACITY SYMBOLS... sends what standard input says: records of a uint32 symbol and an event. It prints a
 * line when the ring is made, and whenever snapshots are wanted. */
#include <pretick_ring.h>
#include <poll.h>

int main(int argc, char **argv) {
  pretick_sender sender;
  pretick_ring_event event;
  uint32_t symbol;
  struct pollfd input = {0, POLLIN, 0};
  if (pretick_sender_open(&sender, argv[1], (const char *const *)argv + 3, (uint32_t)argc - 3, (uint32_t)atoi(argv[2])) != 0)
    return perror("open"), 1;
  setvbuf(stdin, 0, _IONBF, 0);
  setvbuf(stdout, 0, _IONBF, 0);
  puts("\"open\"");
  for (;;) {
    if (pretick_wants_snapshots(&sender)) puts("\"wanted\"");
    if (poll(&input, 1, 5) == 0) continue;
    if (fread(&symbol, sizeof symbol, 1, stdin) != 1 || fread(&event, sizeof event, 1, stdin) != 1) break;
    pretick_send(&sender, symbol, &event, 1);
  }
  pretick_sender_close(&sender);
  return 0;
}
