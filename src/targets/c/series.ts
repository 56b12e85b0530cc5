// The loops that copy a caller's rows to a model's memory, call it, and copy its answers back.
import { roundUp } from "../../base/lists.ts";
import { ALIGNMENT } from "../../base/machine.ts";
import type { RowPort, Runner, SeriesLayout } from "../../kernels/ir.ts";
import { MAX_SERIES_THREADS, SERIES_ENTRIES } from "../../runtime/manifest.ts";

/** With fewer answers than a block's rows over this, a block would be mostly padding. A GPU has idle warps for that. */
const SMALLEST_SHARE = { cpu: 4, gpu: 64 };

const LOOP = `struct port { int64_t offset, bytes, rows; };
struct runner {
  int64_t rows;
  int32_t (*reset)(const char *, char *), (*set)(const char *, char *), (*push)(const char *, char *);
  int32_t (*prepare)(const char *, char *), (*answer)(const char *, char *);
  struct port inputs[INPUTS], outputs[OUTPUTS];
};
struct series {
  int64_t rows, first, end, threads;
  char *memory;
  struct { const char *rows; int64_t step; } inputs[INPUTS];
  char *outputs[OUTPUTS];
};

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

// Where a block reaches past either end of the series, it gets the nearest row again.
static inline void give_rows(const struct runner *runner, const struct series *series, char *memory, int64_t at) {
  for (int i = 0; i < INPUTS; i++) {
    struct port port = runner->inputs[i];
    const char *rows = series->inputs[i].rows;
    int64_t step = series->inputs[i].step;
    if (!rows) continue;
    if (step == port.bytes && at >= 0 && at + port.rows <= series->rows)
      __builtin_memcpy(memory + port.offset, rows + at * step, port.rows * step);
    else for (int64_t row = 0; row < port.rows; row++)
      __builtin_memcpy(memory + port.offset + row * port.bytes, rows + least(at + row < 0 ? 0 : at + row, series->rows - 1) * step, port.bytes);
  }
}

static inline void take_answers(const struct runner *runner, struct series *series, const char *memory, int64_t count) {
  for (int i = 0; i < OUTPUTS; i++) {
    struct port port = runner->outputs[i];
    __builtin_memcpy(series->outputs[i] + series->first * port.bytes, memory + port.offset, count * port.bytes);
  }
  series->first += count;
}

static inline int changes_early_inputs(const struct series *series) {
  for (int i = 0; i < INPUTS; i++) if (EARLY[i] && series->inputs[i].rows && series->inputs[i].step) return 1;
  return 0;
}`;

const RUN_ROWS = `EXPORT int32_t ${SERIES_ENTRIES.runRows}(const char *weights, char *table) {
  struct series *series = (struct series *)table;
  int32_t status = 0;
  int sets = changes_early_inputs(series);
  settle(series->memory);
  float_mode callers = flush_denormals();
  while (series->first < series->end) {
    give_rows(&single_runner, series, series->memory, series->first);
    if (sets) single_runner.set(weights, series->memory);
    // A check that fails here fails again on the tick, which also takes the row in.
    single_runner.prepare(weights, series->memory);
    if ((status = single_runner.answer(weights, series->memory)) > 0) break;
    take_answers(&single_runner, series, series->memory, 1);
  }
  set_mode(callers);
  return status > 0 ? status : 0;
}`;

const ANSWER_SHARE = `// Starts afresh on the rows before the first answer, and stops at a status that is not 0.
static inline int32_t answer_until(const struct runner *runner, const char *weights, char *memory, struct series *series, int64_t end) {
  int64_t rows = runner->rows, lead = WINDOW - 1, start = series->first + lead - (lead + rows - 1) / rows * rows;
  int sets = changes_early_inputs(series);
  int32_t status = 0;
  if (runner->reset) runner->reset(weights, memory);
  for (int64_t at = start; series->first < end; at += rows) {
    give_rows(runner, series, memory, at);
    if (runner->set && (at == start || sets) && (status = runner->set(weights, memory))) break;
    if (at < series->first + lead) {
      if ((status = runner->push(weights, memory)) > 0) break;
      continue;
    }
    if (runner->prepare && end - series->first > ${SMALLEST_SHARE.cpu}) runner->prepare(weights, memory);
    if ((status = runner->answer(weights, memory))) break;
    take_answers(runner, series, memory, least(rows, end - series->first));
  }
  return status;
}

struct share { struct series series; const char *weights; int32_t status; };

static void *answer_share(void *argument) {
  struct share *share = argument;
  struct series *series = &share->series;
  float_mode callers = flush_denormals();
  while (series->first < series->end && !share->status) {
    int64_t end = series->end;
    if (SMALLEST_SHARE * (end - series->first) >= block_runner.rows && !changes_early_inputs(series)) {
      if (!answer_until(&block_runner, share->weights, series->memory, series, end)) break;
      // A block's padding can fail a check too. Only single rows tell, for all the windows that hold the block's.
      end = least(end, series->first + block_runner.rows + WINDOW - 1);
    }
    share->status = answer_until(&single_runner, share->weights, series->memory + BLOCK_BYTES, series, end);
  }
  set_mode(callers);
  return 0;
}`;

const PREDICT = `// -pthread defines this. A library that is built without it needs no threads to link.
#ifdef _REENTRANT
#include <pthread.h>
#else
#define pthread_t int
#define pthread_create(thread, attributes, function, argument) 1
#define pthread_join(thread, result) (void)(thread)
#endif

EXPORT int32_t ${SERIES_ENTRIES.predict}(const char *weights, char *table) {
  struct series *series = (struct series *)table;
  int64_t blocks = (series->end - series->first + block_runner.rows - 1) / block_runner.rows;
  int64_t count = least(least(series->threads, blocks), ${MAX_SERIES_THREADS});
  if (count < 1) return 0;
  struct share shares[count];
  pthread_t threads[count];
  int started[count];
  for (int64_t i = count - 1; i >= 0; i--) {
    shares[i] = (struct share){*series, weights, 0};
    shares[i].series.first += blocks * i / count * block_runner.rows;
    shares[i].series.end = least(series->end, series->first + blocks * (i + 1) / count * block_runner.rows);
    shares[i].series.memory += i * THREAD_BYTES;
    started[i] = i > 0 && !pthread_create(&threads[i], 0, answer_share, &shares[i]);
    if (!started[i]) answer_share(&shares[i]);
  }
  int32_t status = 0;
  for (int64_t i = count - 1; i >= 0; i--) {
    if (started[i]) pthread_join(threads[i], 0);
    if (shares[i].status) status = shares[i].status, series->first = shares[i].series.first;
  }
  return status;
}`;

const blockBytesOf = ({ memoryBytes }: Runner): number => roundUp(memoryBytes, ALIGNMENT);

/** Each thread has a block's memory, and then a session's or a stream's. */
export const threadBytesOf = (block: Runner, single: Runner): number => blockBytesOf(block) + blockBytesOf(single);

function printRunner(name: string, { rows, entries, inputs, outputs }: Runner): string {
  const ports = (all: readonly RowPort[]): string =>
    `{${all.map(({ offset, bytes, rows: count }) => `{${offset}, ${bytes}, ${count}}`).join(", ")}}`;
  const functions = Object.entries(entries).map(([field, entry]) => `.${field} = guarded_${entry}`);
  const fields = [`.rows = ${rows}`, ...functions, `.inputs = ${ports(inputs)}`, `.outputs = ${ports(outputs)}`];
  return `static const struct runner ${name} = {${fields.join(", ")}};`;
}

/** A GPU's host has its own entry for `predict`. */
export function printSeries({ windowRows, early, single, block }: SeriesLayout, on: "cpu" | "gpu" = "cpu"): string[] {
  return [
    `enum { INPUTS = ${single.inputs.length}, OUTPUTS = ${single.outputs.length}, WINDOW = ${Math.max(1, windowRows)} };`,
    `static const char EARLY[] = {${early.map(Number)}};`,
    LOOP,
    printRunner("single_runner", single),
    ...(single.entries.prepare ? [RUN_ROWS] : []),
    ...(block
      ? [
          `static const int64_t SMALLEST_SHARE = ${SMALLEST_SHARE[on]}, BLOCK_BYTES = ${blockBytesOf(block)}, THREAD_BYTES = ${threadBytesOf(block, single)};`,
          printRunner("block_runner", block),
          ANSWER_SHARE,
          ...(on === "cpu" ? [PREDICT] : []),
        ]
      : []),
  ];
}
