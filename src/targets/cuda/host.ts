// The C library that stands for a model on the host. It has the entry points of native code, and passes each call on to
// the GPU through the driver, so Node, Python and C need nothing else.
import { defined } from "../../base/errors.ts";
import type { ByteRange, Program } from "../../kernels/ir.ts";
import { DEVICE_ENTRIES, DRIVER_ERROR, ENTRIES, SERIES_ENTRIES } from "../../runtime/manifest.ts";
import { PRELUDE } from "../c/glue.ts";
import type { CSource } from "../c/print.ts";
import { printSeries, threadBytesOf } from "../c/series.ts";
import { DEVICE_FAILURES, DRIVER } from "./driver.ts";
import type { DeviceSource } from "./print.ts";
import { protocolFor, staged } from "./protocol.ts";
import { RUN_TRIAL } from "./trial.ts";

export const IMAGE = "pretick_image";

const MEMORIES = ["session", "block", "stream"] as const;

const CALLS = `// Sessions remember nothing, and one block runs at a time, so only a stream has memory of its own on the device.
struct stream { const char *host; address device; struct stream *next; };
struct model { const char *weights; struct gpu gpu; address shared[STREAM]; struct stream *streams; char *series; struct model *next; };

static struct model *models;
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
#define LOCKED(status) ({ pthread_mutex_lock(&lock); int32_t result = status; pthread_mutex_unlock(&lock); result; })

static struct stream **stream_of(struct model *model, const char *memory) {
  struct stream **link = &model->streams;
  while (*link && (*link)->host != memory) link = &(*link)->next;
  return link;
}

static int32_t close_stream(struct model *model, const char *memory) {
  struct stream **link = stream_of(model, memory), *stream = *link;
  if (!stream) return 0;
  *link = stream->next;
  free_on_gpu(&model->gpu, stream->device);
  free(stream);
  return 0;
}

// A stream begins with a reset. Without \`waits\`, the next call waits in its place.
static int32_t call(struct model *model, char *memory, int number, int waits) {
  const struct transfer *transfer = &TRANSFERS[number];
  struct gpu *gpu = &model->gpu;
  struct stream **link = stream_of(model, transfer->memory == STREAM ? memory : 0);
  await_answer(gpu);
  if (gpu->fault) return gpu->fault;
  if (number == RESET && !*link && (*link = calloc(1, sizeof **link))) (*link)->host = memory;
  if (transfer->memory == STREAM && !*link) return GPU_NO_MEMORY;
  address *device = transfer->memory == STREAM ? &(*link)->device : &model->shared[transfer->memory];
  if (!*device && (transfer->memory != STREAM || number == RESET)) *device = allocate_on_gpu(gpu, MEMORY_BYTES[transfer->memory]);
  if (!*device) return gpu->fault ? gpu->fault : GPU_NO_MEMORY;
  char *staging = (char *)(gpu->box + 1);
  for (const struct range *range = transfer->takes; range->bytes; range++) memcpy(staging + range->staged, memory + range->offset, range->bytes);
  ask(gpu, number, *device);
  if (!waits) return gpu->fault;
  int32_t status = await_answer(gpu);
  if (gpu->fault) return gpu->fault;
  for (const struct range *range = transfer->gives; range->bytes; range++) memcpy(memory + range->offset, staging + range->staged, range->bytes);
  return status;
}

${RUN_TRIAL}

static struct model **model_of(const char *weights) {
  struct model **link = &models;
  while (*link && (*link)->weights != weights) link = &(*link)->next;
  return link;
}

static int32_t unload(const char *weights) {
  struct model **link = model_of(weights), *model = *link;
  if (!model) return 0;
  *link = model->next;
  while (model->streams) close_stream(model, model->streams->host);
  for (int i = 0; i < STREAM; i++) free_on_gpu(&model->gpu, model->shared[i]);
  close_gpu(&model->gpu);
  free(model->series);
  free(model);
  return 0;
}

// A model that failed stays listed, so that every later call says why.
static struct model *opened(const char *weights) {
  struct model **link = model_of(weights), *model = *link;
  if (model || !(model = *link = calloc(1, sizeof *model))) return model;
  model->weights = weights;
  open_gpu(&model->gpu, weights);
  int32_t status = model->gpu.fault ? 0 : run_trial(model, weights + WEIGHT_BYTES);
  if (status) model->gpu.fault = status;
  return model;
}

#define ON_MODEL(status) LOCKED(({ struct model *model = opened(weights); model ? status : GPU_NO_MEMORY; }))
#define GPU_ENTRY(name, number, waits) \\
  static int32_t guarded_##name(const char *weights, char *memory) { return ON_MODEL(call(model, memory, number, waits)); } \\
  EXPORT int32_t name(const char *weights, char *memory) { return guarded_##name(weights, memory); }
#define settle(memory)

// Other weights may have lain at this address before.
EXPORT int32_t ${DEVICE_ENTRIES.open}(const char *weights, char *memory) { return LOCKED((unload(weights), ON_MODEL(model->gpu.fault))); }
EXPORT int32_t ${DEVICE_ENTRIES.unload}(const char *weights, char *memory) { return LOCKED(unload(weights)); }
EXPORT int32_t ${DEVICE_ENTRIES.close}(const char *weights, char *memory) { return LOCKED(*model_of(weights) ? close_stream(*model_of(weights), memory) : 0); }
EXPORT const char *${DRIVER_ERROR}(void) { return last_error; }`;

/** The loop over blocks, on one thread and in the model's own memory. */
const predictOn = (bytes: number): string => `static int32_t predict_on(struct model *model, struct series *series) {
  struct series own = *series;
  if (!model->series && !(model->series = calloc(1, ${bytes}))) return GPU_NO_MEMORY;
  own.memory = model->series;
  struct share share = {own, model->weights, 0};
  answer_share(&share);
  if (share.status) series->first = share.series.first;
  return share.status;
}

EXPORT int32_t ${SERIES_ENTRIES.predict}(const char *weights, char *table) { return ON_MODEL(predict_on(model, (struct series *)table)); }`;

function printRanges(ranges: readonly ByteRange[]): string {
  const listed = staged(ranges).ranges.map((range) => `{${range.offset}, ${range.bytes}, ${range.staged}}, `);
  return `(const struct range[]){${listed.join("")}{0}}`;
}

export function printHost({ device, series }: Program, { isWide, keepsWeights }: DeviceSource): CSource {
  const layout = defined(device);
  const { transfers, memoryBytes, weightBytes, firstFailure } = layout;
  const stagedBytes = transfers.flatMap(({ takes, gives }) => [takes, gives].map((ranges) => staged(ranges).bytes));
  const constants = {
    ...Object.fromEntries(MEMORIES.map((name, i) => [name.toUpperCase(), i])),
    ...Object.fromEntries(
      Object.keys(DEVICE_FAILURES).map((name, i) => [`GPU_${name.toUpperCase()}`, firstFailure + i]),
    ),
    RESET: transfers.findIndex(({ entry }) => entry === ENTRIES.reset),
    WEIGHT_BYTES: weightBytes,
    STAGED_BYTES: Math.max(...stagedBytes),
    IS_WIDE: Number(isWide),
    KEEPS_WEIGHTS: Number(keepsWeights),
  };
  const rows = transfers.map(
    ({ memory, takes, gives }) => `  {${memory.toUpperCase()}, ${printRanges(takes)}, ${printRanges(gives)}},`,
  );
  const tables = `enum { ${Object.entries(constants)
    .map(([name, value]) => `${name} = ${value}`)
    .join(", ")} };
static const int64_t MEMORY_BYTES[] = {${MEMORIES.map((name) => memoryBytes[name]).join(", ")}};
struct range { int64_t offset, bytes, staged; };
static const struct transfer { int memory; const struct range *takes, *gives; } TRANSFERS[] = {
${rows.join("\n")}
};
extern const char ${IMAGE}[];`;
  const parts = [
    PRELUDE,
    protocolFor(layout),
    tables,
    DRIVER,
    CALLS,
    transfers
      .map(({ entry }, i) => `GPU_ENTRY(${entry}, ${i}, ${Number(entry !== ENTRIES.prepareInBackground)})`)
      .join("\n"),
    ...(series ? printSeries(series, "gpu") : []),
    ...(series?.block ? [predictOn(threadBytesOf(series.block, series.single))] : []),
  ];
  return {
    sources: [`${parts.join("\n\n")}\n`],
    flags: ["-O2", "-fno-strict-aliasing", "-fvisibility=hidden", "-pthread", "-D_GNU_SOURCE"],
  };
}
