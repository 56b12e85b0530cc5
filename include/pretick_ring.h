/* Reads a Pretick node's signals, and sends it events, through rings in shared memory. See docs/rings.md.
 *
 * For C99 and C++, with GCC or Clang, on a 64-bit little-endian system. It needs only libc. Each reader and each sender
 * is for one thread at a time. Functions that can fail return 0, or -1 with the cause in errno. */
#ifndef PRETICK_RING_H
#define PRETICK_RING_H

#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifndef O_NOFOLLOW
#error "include pretick_ring.h before the system's headers, or compile with -D_DEFAULT_SOURCE"
#endif

#define PRETICK_RING_MAGIC "PTKRING"
/* A message for this symbol goes to all that the node runs. */
#define PRETICK_EVERY_SYMBOL UINT32_MAX

enum { PRETICK_RING_VERSION = 1, PRETICK_RING_SIGNALS = 1, PRETICK_RING_EVENTS = 2 };
enum { PRETICK_RING_LEAST_CAPACITY = 16, PRETICK_RING_MOST_CAPACITY = 1 << 22 };

typedef enum {
  PRETICK_RING_RUNNING,
  /* The node has closed the ring. */
  PRETICK_RING_STOPPED,
  /* It has ended without closing it, as by kill -9. */
  PRETICK_RING_DIED,
  /* The path leads to a new ring. Close this one, and open that. */
  PRETICK_RING_RESTARTED
} pretick_ring_state;

enum {
  PRETICK_RING_STATUS_READY, PRETICK_RING_STATUS_WARMING, PRETICK_RING_STATUS_GAP, PRETICK_RING_STATUS_CROSSED,
  PRETICK_RING_STATUS_STALE, PRETICK_RING_STATUS_NON_FINITE, PRETICK_RING_STATUS_OVERFLOW
};

/* docs/events.md says what each means. */
enum {
  PRETICK_RING_TIME, PRETICK_RING_BID, PRETICK_RING_ASK, PRETICK_RING_BID_CHANGE, PRETICK_RING_ASK_CHANGE,
  PRETICK_RING_BID_QUOTE, PRETICK_RING_ASK_QUOTE, PRETICK_RING_BUY, PRETICK_RING_SELL, PRETICK_RING_TRADE,
  PRETICK_RING_PRICE, PRETICK_RING_COLUMN, PRETICK_RING_CLEAR, PRETICK_RING_TRUNCATE, PRETICK_RING_CONFIRM,
  PRETICK_RING_GAP, PRETICK_RING_BREAK, PRETICK_RING_HALT, PRETICK_RING_RESUME, PRETICK_RING_LAG, PRETICK_RING_PERIOD
};
enum { PRETICK_RING_END = 1, PRETICK_RING_OUTDATED = 2 };

typedef struct {
  int64_t time;
  double price, size;
  uint8_t kind, flags;
  uint16_t instrument, column, spare;
} pretick_ring_event;

typedef struct {
  uint32_t stamp;
  uint32_t symbol;   /* Its place in the reader's names. */
  uint64_t number;   /* Counts the records of one of the node's threads, from 1. */
  uint64_t sequence; /* Counts the symbol's ticks, from 0. */
  int64_t time;      /* The tick's, in nanoseconds since 1970. */
  double score;      /* NaN unless the tick was ready. */
  uint32_t pipeline; /* Its place in the reader's names. */
  int8_t side;       /* 1 to buy, -1 to sell, or 0. */
  uint8_t status;
  uint16_t spare;
  char release[16]; /* Empty if the pipeline has no model. */
} pretick_ring_signal;

/* The file is this header, the names, and the lanes. Record n of a lane lies at (n - 1) % capacity. Its stamp is 2n - 1
 * while it is written, and then 2n. */
typedef struct {
  char magic[8];
  uint32_t version, kind, lanes, capacity, names, names_bytes, stopped, spare[7], requests, unused[15];
} pretick_ring_header;

/* The lane's records follow it. */
typedef struct {
  uint64_t last, spare[15];
} pretick_ring_lane;

typedef struct {
  uint32_t stamp, symbol;
  uint64_t number;
  uint32_t begins, spare[3];
  pretick_ring_event event;
} pretick_ring_sent_event;

typedef struct {
  /* How many records have been overwritten before this reader came to them. */
  uint64_t missed;
  /* Of the pipelines and their symbols. */
  const char **names;
  uint32_t name_count;

  uint32_t lanes, capacity, turn;
  uint64_t *next;
  pretick_ring_header *header;
  size_t bytes;
  char *first_lane, *path;
  int file;
} pretick_reader;

typedef struct {
  pretick_ring_header *header;
  pretick_ring_lane *lane;
  size_t bytes;
  uint64_t sent;
  uint32_t capacity, requests, is_mid_message;
  int file;
} pretick_sender;

/* Names that end in an underscore are not for callers. */

static inline size_t pretick_lane_bytes_(uint32_t capacity) {
  return sizeof(pretick_ring_lane) + (size_t)capacity * sizeof(pretick_ring_signal);
}

static inline int pretick_is_capacity_(uint32_t capacity) {
  return capacity >= PRETICK_RING_LEAST_CAPACITY && capacity <= PRETICK_RING_MOST_CAPACITY && !(capacity & (capacity - 1));
}

static inline int pretick_fail_(int file, int cause) {
  if (file >= 0) close(file);
  errno = cause;
  return -1;
}

/* Returns a descriptor. In a folder that all may write to, another user's file could forge signals. */
static inline int pretick_open_own_(const char *path, uint32_t kind, pretick_ring_header *header, struct stat *info) {
  int file = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (file < 0 || fstat(file, info) != 0) return pretick_fail_(file, errno);
  if (!S_ISREG(info->st_mode) || pread(file, header, sizeof *header, 0) != (ssize_t)sizeof *header ||
      memcmp(header->magic, PRETICK_RING_MAGIC, sizeof header->magic) != 0 || header->kind != kind)
    return pretick_fail_(file, EINVAL);
  if (info->st_uid != geteuid() || (info->st_mode & 077)) return pretick_fail_(file, EACCES);
  return file;
}

/* The writer holds a lock, which the system releases however it ends. */
static inline int pretick_has_writer_(int file) {
  if (flock(file, LOCK_SH | LOCK_NB) != 0) return 1;
  flock(file, LOCK_UN);
  return 0;
}

static inline pretick_ring_lane *pretick_lane_(const pretick_reader *reader, uint32_t lane) {
  return (pretick_ring_lane *)(void *)(reader->first_lane + lane * pretick_lane_bytes_(reader->capacity));
}

static inline void pretick_reader_close(pretick_reader *reader) {
  if (!reader->header) return;
  munmap(reader->header, reader->bytes);
  close(reader->file);
  free(reader->names);
  free(reader->next);
  free(reader->path);
  memset(reader, 0, sizeof *reader);
}

/* The reader gets the signals that come from now on. It fails with ENOENT if there is no ring yet, EACCES if the file is not
 * this user's alone, ELOOP for a link, EINVAL if it is no ring of signals, and EPROTO if it is of another version. */
static inline int pretick_reader_open(pretick_reader *reader, const char *path) {
  pretick_ring_header header;
  struct stat info;
  memset(reader, 0, sizeof *reader);
  int file = pretick_open_own_(path, PRETICK_RING_SIGNALS, &header, &info);
  if (file < 0) return -1;
  if (header.version != PRETICK_RING_VERSION) return pretick_fail_(file, EPROTO);
  size_t bytes = sizeof header + header.names_bytes + header.lanes * pretick_lane_bytes_(header.capacity);
  if (!pretick_is_capacity_(header.capacity) || header.lanes == 0 || header.names_bytes % sizeof header != 0 ||
      header.names > header.names_bytes || bytes != (size_t)info.st_size)
    return pretick_fail_(file, EINVAL);
  void *memory = mmap(0, bytes, PROT_READ, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) return pretick_fail_(file, errno);

  reader->header = (pretick_ring_header *)memory;
  reader->bytes = bytes;
  reader->file = file;
  reader->lanes = header.lanes;
  reader->capacity = header.capacity;
  reader->name_count = header.names;
  reader->first_lane = (char *)memory + sizeof header + header.names_bytes;
  reader->names = (const char **)calloc((size_t)header.names + 1, sizeof *reader->names);
  reader->next = (uint64_t *)calloc(header.lanes, sizeof *reader->next);
  reader->path = realpath(path, 0);
  int cause = reader->names && reader->next && reader->path ? 0 : errno;
  const char *name = (const char *)memory + sizeof header;
  for (uint32_t i = 0; !cause && i < header.names; i++) {
    const char *end = (const char *)memchr(name, 0, (size_t)(reader->first_lane - name));
    reader->names[i] = name;
    if (end) name = end + 1;
    else cause = EINVAL;
  }
  if (cause) {
    pretick_reader_close(reader);
    return pretick_fail_(-1, cause);
  }
  /* So that no read takes a page fault. */
  for (size_t at = 0; at < bytes; at += 4096) (void)__atomic_load_n((const char *)memory + at, __ATOMIC_RELAXED);
  for (uint32_t i = 0; i < header.lanes; i++)
    reader->next[i] = __atomic_load_n(&pretick_lane_(reader, i)->last, __ATOMIC_ACQUIRE) + 1;
  return 0;
}

/* Goes back to the node's first signal. Those that the ring no longer holds will count as missed. */
static inline void pretick_reader_rewind(pretick_reader *reader) {
  reader->missed = 0;
  for (uint32_t i = 0; i < reader->lanes; i++) reader->next[i] = 1;
}

static inline int pretick_read_lane_(pretick_reader *reader, uint32_t index, pretick_ring_signal *signal) {
  const pretick_ring_lane *lane = pretick_lane_(reader, index);
  for (;;) {
    uint64_t next = reader->next[index];
    const pretick_ring_signal *record = (const pretick_ring_signal *)(lane + 1) + ((next - 1) & (reader->capacity - 1));
    uint32_t stamp = (uint32_t)(2 * next), behind = stamp - __atomic_load_n(&record->stamp, __ATOMIC_ACQUIRE);
    if (behind != 0 && behind <= 2 * reader->capacity) return 0;
    memcpy(signal, record, sizeof *signal);
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    reader->next[index]++;
    if (behind == 0 && __atomic_load_n(&record->stamp, __ATOMIC_RELAXED) == stamp && signal->number == next) return 1;
    /* It goes on from the newer half, which the writer will not reach at once. */
    uint64_t last = __atomic_load_n(&lane->last, __ATOMIC_ACQUIRE);
    if (last > next + reader->capacity / 2) reader->next[index] = last - reader->capacity / 2 + 1;
    reader->missed += reader->next[index] - next;
  }
}

/* Returns 1 with the next signal, or 0 if none is waiting. It makes no system call. Each symbol's signals come in order. */
static inline int pretick_read(pretick_reader *reader, pretick_ring_signal *signal) {
  for (uint32_t tried = 0; tried < reader->lanes; tried++) {
    uint32_t lane = reader->turn;
    reader->turn = lane + 1 == reader->lanes ? 0 : lane + 1;
    if (pretick_read_lane_(reader, lane, signal)) return 1;
  }
  return 0;
}

/* This makes system calls, so ask only after a silence. The last signals can still be read once the node has gone. */
static inline pretick_ring_state pretick_reader_state(const pretick_reader *reader) {
  struct stat own, named;
  if (fstat(reader->file, &own) == 0 && lstat(reader->path, &named) == 0 && own.st_ino != named.st_ino)
    return PRETICK_RING_RESTARTED;
  int is_locked = pretick_has_writer_(reader->file);
  if (__atomic_load_n(&reader->header->stopped, __ATOMIC_ACQUIRE)) return PRETICK_RING_STOPPED;
  return is_locked ? PRETICK_RING_RUNNING : PRETICK_RING_DIED;
}

/* Writes every page now, since one that a full file system cannot give later raises SIGBUS. */
static inline int pretick_reserve_(int file, size_t bytes) {
  static const char zeros[4096] = {0};
  while (bytes > 0) {
    ssize_t written = write(file, zeros, bytes < sizeof zeros ? bytes : sizeof zeros);
    if (written < 0 && errno != EINTR) return -1;
    if (written > 0) bytes -= (size_t)written;
  }
  return 0;
}

/* Makes a ring with room for `capacity` events, a power of two, for a node's `--feed ring:PATH`. `symbols` names what it
 * will send, and may be empty for a pipeline without `symbols`. It replaces a ring whose sender has gone, and fails with
 * EBUSY if that still lives. It never replaces another file. */
static inline int pretick_sender_open(pretick_sender *sender, const char *path, const char *const *symbols,
                                      uint32_t symbol_count, uint32_t capacity) {
  pretick_ring_header old;
  struct stat info;
  char draft[4096];
  size_t names_bytes = 0;
  memset(sender, 0, sizeof *sender);
  for (uint32_t i = 0; i < symbol_count; i++) names_bytes += strlen(symbols[i]) + 1;
  names_bytes = (names_bytes + sizeof old - 1) / sizeof old * sizeof old;
  if (!pretick_is_capacity_(capacity) || names_bytes > UINT32_MAX) return pretick_fail_(-1, EINVAL);
  if (snprintf(draft, sizeof draft, "%s.XXXXXX", path) >= (int)sizeof draft) return pretick_fail_(-1, ENAMETOOLONG);
  int file = pretick_open_own_(path, PRETICK_RING_EVENTS, &old, &info);
  if (file < 0 && errno != ENOENT) return -1;
  if (file >= 0 && pretick_has_writer_(file)) return pretick_fail_(file, EBUSY);
  if (file >= 0) close(file);

  size_t bytes = sizeof old + names_bytes + pretick_lane_bytes_(capacity);
  void *memory = MAP_FAILED;
  if ((file = mkstemp(draft)) < 0) return -1;
  if (fcntl(file, F_SETFD, FD_CLOEXEC) == 0 && flock(file, LOCK_EX) == 0 && pretick_reserve_(file, bytes) == 0)
    memory = mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory != MAP_FAILED) {
    /* So that no send takes a page fault. */
    pretick_ring_header *header = (pretick_ring_header *)memset(memory, 0, bytes);
    char *names = (char *)(header + 1), *name = names;
    memcpy(header->magic, PRETICK_RING_MAGIC, sizeof header->magic);
    header->version = PRETICK_RING_VERSION;
    header->kind = PRETICK_RING_EVENTS;
    header->lanes = 1;
    header->capacity = capacity;
    header->names = symbol_count;
    header->names_bytes = (uint32_t)names_bytes;
    for (uint32_t i = 0; i < symbol_count; i++) name = stpcpy(name, symbols[i]) + 1;
    if (rename(draft, path) == 0) {
      sender->header = header;
      sender->lane = (pretick_ring_lane *)(void *)(names + names_bytes);
      sender->bytes = bytes;
      sender->capacity = capacity;
      sender->file = file;
      return 0;
    }
  }
  int cause = errno;
  if (memory != MAP_FAILED) munmap(memory, bytes);
  unlink(draft);
  return pretick_fail_(file, cause);
}

/* Sends events for one of the sender's symbols, by its place, or 0 if it has none. A message is the events up to one with
 * PRETICK_RING_END. This never waits, and makes no system call. */
static inline void pretick_send(pretick_sender *sender, uint32_t symbol, const pretick_ring_event *events, size_t count) {
  for (size_t i = 0; i < count; i++) {
    pretick_ring_sent_event *record = (pretick_ring_sent_event *)(sender->lane + 1) + (sender->sent & (sender->capacity - 1));
    uint64_t number = ++sender->sent;
    __atomic_store_n(&record->stamp, (uint32_t)(2 * number - 1), __ATOMIC_RELAXED);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    record->symbol = symbol;
    record->number = number;
    record->begins = !sender->is_mid_message;
    record->event = events[i];
    __atomic_store_n(&record->stamp, (uint32_t)(2 * number), __ATOMIC_RELEASE);
    __atomic_store_n(&sender->lane->last, number, __ATOMIC_RELEASE);
    sender->is_mid_message = !(events[i].flags & PRETICK_RING_END);
  }
}

/* Whether a node has begun to read, or has lost events, since the last call. Then send a snapshot of each book. */
static inline int pretick_wants_snapshots(pretick_sender *sender) {
  uint32_t before = sender->requests;
  sender->requests = __atomic_load_n(&sender->header->requests, __ATOMIC_ACQUIRE);
  return sender->requests != before;
}

static inline void pretick_sender_close(pretick_sender *sender) {
  if (!sender->header) return;
  __atomic_store_n(&sender->header->stopped, 1, __ATOMIC_RELEASE);
  munmap(sender->header, sender->bytes);
  close(sender->file);
  memset(sender, 0, sizeof *sender);
}

#endif
