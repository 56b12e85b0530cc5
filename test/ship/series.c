/* Answers series of each length that is given, with four libraries, and writes the answers' bytes in turn. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "decay_model.h"
#include "pick_model.h"
#include "signal_model.h"
#include "square_model.h"

#define REQUIRE(condition) if (!(condition)) fprintf(stderr, "not so: %s\n", #condition), exit(1)

static float waves[4096];

/* Arrays have their exact size, so that the sanitizer sees any access beyond them. */
static float *floats(size_t count) { return memcpy(malloc(count * sizeof(float)), waves, count * sizeof(float)); }
static void emit(float *values, size_t count) { fwrite(values, sizeof(float), count, stdout), free(values); }
static size_t windows(size_t rows, size_t window) { return rows < window ? 0 : rows - window + 1; }

struct range { const float *ticks; float *odds; size_t first, end; };

static void *answer_range(void *argument) {
  struct range *range = argument;
  signal_predictor *predictor = signal_predictor_new();
  size_t rows = range->end - range->first + SIGNAL_WINDOW_ROWS - 1;
  REQUIRE(signal_predict(predictor, rows, range->ticks + 4 * range->first, range->odds + 3 * range->first, NULL) == 0);
  signal_predictor_free(predictor);
  return NULL;
}

static void window_model(signal_predictor *predictor, size_t rows) {
  size_t count = windows(rows, SIGNAL_WINDOW_ROWS), half = rows / 2, answered = 9;
  float *ticks = floats(4 * rows), *odds = floats(3 * count);
  REQUIRE(signal_predict(predictor, rows, ticks, odds, &answered) == 0 && answered == count);
  emit(odds, 3 * count);

  odds = floats(3 * count);
  struct range ranges[] = {{ticks, odds, 0, count / 3}, {ticks, odds, count / 3, count}};
  pthread_t other;
  REQUIRE(pthread_create(&other, NULL, answer_range, &ranges[0]) == 0);
  answer_range(&ranges[1]);
  pthread_join(other, NULL);
  emit(odds, 3 * count);

  signal_stream *stream = signal_stream_new();
  odds = floats(3 * rows);
  REQUIRE(signal_stream_run(stream, half, ticks, odds, &answered) == 0 && answered == half);
  REQUIRE(signal_stream_run(stream, rows - half, ticks + 4 * half, odds + 3 * half, NULL) == 0);
  emit(odds, 3 * rows);
  signal_stream_free(stream);
  free(ticks);
}

static void early_input(pick_predictor *predictor, size_t rows) {
  size_t count = windows(rows, PICK_WINDOW_ROWS), answered;
  float *x = floats(rows), *y, gain = 3;
  int32_t *index = malloc(rows * sizeof *index);
  for (size_t row = 0; row < rows; row++) index[row] = row % 3;
  for (int per_row = 0; per_row < 2; per_row++) {
    REQUIRE(pick_predict(predictor, rows, x, index, per_row ? x : &gain, per_row, y = floats(count), NULL) == 0);
    emit(y, count);
  }
  pick_stream *stream = pick_stream_new();
  y = floats(rows);
  REQUIRE(pick_stream_run(stream, rows, x, index, NULL, 0, y, NULL) == (rows ? PICK_UNSET : 0));
  REQUIRE(pick_stream_run(stream, rows, x, index, &gain, 0, y, NULL) == 0);
  emit(y, rows);
  if (count > 0) {
    index[rows - 1] = 7;
    REQUIRE(pick_predict(predictor, rows, x, index, &gain, 0, y = floats(rows), &answered) > 0 && answered == count - 1);
    REQUIRE(pick_stream_run(stream, rows, x, index, NULL, 0, y, &answered) > 0 && answered == rows - 1);
    free(y);
  }
  pick_stream_free(stream);
  free(x), free(index);
}

static void state_and_plain(decay_predictor *decaying, square_predictor *squaring, size_t rows) {
  float *x = floats(3 * rows), *y = floats(rows), *next = floats(rows), *squares = floats(3 * rows), decay = 0.5f;
  REQUIRE(decay_predict(decaying, rows, x, &decay, 0, y, next, NULL) == 0);
  REQUIRE(square_predict(squaring, rows, x, squares, NULL) == 0);
  emit(y, rows), emit(next, rows), emit(squares, 3 * rows);
  free(x);
}

int main(int count, char **lengths) {
  REQUIRE(fread(waves, sizeof waves, 1, stdin) == 1);
  signal_predictor *signal = signal_predictor_new();
  pick_predictor *pick = pick_predictor_new();
  decay_predictor *decay = decay_predictor_new();
  square_predictor *square = square_predictor_new();
  for (int i = 1; i < count; i++) {
    window_model(signal, atoi(lengths[i]));
    early_input(pick, atoi(lengths[i]));
    state_and_plain(decay, square, atoi(lengths[i]));
  }
  signal_predictor_free(signal), pick_predictor_free(pick), decay_predictor_free(decay), square_predictor_free(square);
}
