// A pipeline's C interface. It only moves bytes and calls the generated code, as `pipeline-manifest.ts` lays down.
import { bytesPer } from "../../base/tensor.ts";
import type { PipelineScore } from "../../runtime/bundle.ts";
import { ENTRIES, type Manifest } from "../../runtime/manifest.ts";
import {
  type CellName,
  MODEL_KINDS,
  NO_ROW,
  PIPELINE_CELLS,
  PIPELINE_ENTRIES,
  type PipelineEntry,
  type PipelineManifest,
  STATUSES,
} from "../../runtime/pipeline-manifest.ts";
import {
  type CModel,
  type CProgram,
  declareEntries,
  declareWeights,
  modelGlue,
  printFiles,
} from "../../targets/c/library.ts";
import { drivenHandle, prepareStepFunction, refuseUnset } from "../../targets/c/library-api.ts";
import { maxStreamSnapshot, SNAPSHOT_GLUE, snapshotFunctions } from "../../targets/c/library-snapshot.ts";
import { type CFunction, enumOf, identifiersFor, quote } from "../../targets/c/library-text.ts";
import { EVENT_FLAGS, EVENT_KINDS } from "../events.ts";
import { MODEL_CALLS } from "./binding.ts";

export interface CPipeline extends CProgram {
  readonly manifest: PipelineManifest;
}

export interface CScoringModel extends CModel {
  readonly score: PipelineScore;
}

/** What each part of the interface is written from. */
interface Parts {
  readonly prefix: string;
  /** The prefix of constants. */
  readonly upper: string;
  readonly type: string;
  readonly manifest: PipelineManifest;
  readonly model: CScoringModel | undefined;
  /** A cell of `self`, to read or assign. */
  cell(name: CellName): string;
}

const PIPELINE_STATUSES = {
  no_row: [-7, "the events have run out, and made no further row"],
  untaken: [-8, "earlier events are still waiting: take rows until there is none"],
  no_instrument: [-9, "the pipeline has no instrument of this number"],
} as const;

/** A book is a `clear`, the levels, a `confirm` and a `truncate`. */
const EVENTS_AROUND_LEVELS = 3;

const call = (entry: PipelineEntry): string => `${PIPELINE_ENTRIES[entry]}(pipeline_constants, self->memory)`;
const shout = (name: string): string => name.replace(/(?=[A-Z])|-/g, "_").toUpperCase();
const modelType = (prefix: string, { stream }: Manifest): string => `${prefix}_${stream ? "stream" : "session"}`;
const levelsTaken = ({ instruments }: PipelineManifest): number =>
  Math.max(1, ...instruments.map(({ depth }) => depth));

function declarations({ prefix, upper, manifest: { instruments, features } }: Parts): string[] {
  const named = (group: string, entries: readonly (readonly [string, number])[]): string =>
    enumOf(entries.map(([name, value]) => `${upper}_${group}_${shout(name)} = ${value}`));
  const numbered = (group: string, names: readonly string[], ids = identifiersFor(names)): string[] =>
    names.map((name, i) => `/* ${quote(name)} */ ${upper}_${group}_${ids[i].toUpperCase()} = ${i}`);
  const ids = identifiersFor(instruments.map(({ name }) => name));
  const columns = instruments.flatMap(({ columns }, i) =>
    numbered(instruments.length > 1 ? `COLUMN_${i}` : "COLUMN", columns),
  );
  return [
    named("EVENT", Object.entries(EVENT_KINDS)),
    named("FLAG", Object.entries(EVENT_FLAGS)),
    named(
      "STATUS",
      STATUSES.map((name, i) => [name, i]),
    ),
    enumOf([
      `${upper}_INSTRUMENTS = ${instruments.length}`,
      ...numbered(
        "INSTRUMENT",
        instruments.map(({ name }) => name),
      ),
      ...instruments.map(({ depth }, i) => `${upper}_DEPTH_${ids[i].toUpperCase()} = ${depth}`),
      ...columns,
    ]),
    enumOf([`${upper}_FEATURES = ${features.length}`, ...numbered("FEATURE", features)]),
    `/* Times are nanoseconds since 1970. A message is the events up to one with ${upper}_FLAG_END. */
typedef struct { int64_t time; double price, size; uint8_t kind, flags; uint16_t instrument, column, spare; } ${prefix}_event;
typedef struct { double price, size; } ${prefix}_level;
/* Unless the status is ${upper}_STATUS_READY, the score is NaN and the side is 0. A side of 1 buys, and -1 sells. */
typedef struct { int64_t time, status; double bid, ask, score; int64_t side; } ${prefix}_signal;`,
  ];
}

/** Writes into the pipeline's memory where its model lies. */
function bindModel({ prefix, manifest, cell }: Parts, { manifest: own, score }: CScoringModel): string[] {
  const { inputs, outputs } = own.stream ?? own;
  const [input] = inputs.filter(({ name }) => name === score.input);
  const [output] = outputs.filter(({ name }) => name === score.output);
  const address = (offset: number): string => `(intptr_t)(self->model->memory + ${offset})`;
  const element = (index: number): string => address(output.offset + index * bytesPer(output.dtype));
  const entries = own.stream
    ? MODEL_CALLS.map((name) => [manifest.modelCalls[name], ENTRIES[name]])
    : [[manifest.modelCalls.tick, ENTRIES.run]];
  return [
    `if (!(self->model = ${modelType(prefix, own)}_new())) return free(self), NULL;`,
    ...entries.map(
      ([offset, entry]) =>
        `memcpy(self->memory + ${offset}, (int64_t[]){(intptr_t)${entry}, (intptr_t)model_weights, ${address(0)}}, 24);`,
    ),
    `${cell("modelKind")} = ${own.stream ? MODEL_KINDS.stream : MODEL_KINDS.session};`,
    `${cell("modelInput")} = ${address(input.offset)};`,
    `${cell("modelInputBytes")} = ${bytesPer(input.dtype)};`,
    `${cell("modelScore")} = ${element(score.index)};`,
    `${cell("modelMinus")} = ${score.minus === undefined ? 0 : element(score.minus)};`,
    `${cell("modelOutputBytes")} = ${bytesPer(output.dtype)};`,
    `${cell("threshold")} = ${score.threshold.toExponential()};`,
  ];
}

function lifetime(parts: Parts): CFunction[] {
  const { prefix, type, model, cell } = parts;
  return [
    {
      comment: "NULL if this CPU cannot run the pipeline, or memory is short. No later call allocates.",
      head: `${type} *${type}_new(void)`,
      body: [
        `${type} *self = allocate(sizeof *self);`,
        "if (!self) return 0;",
        `${call("reset")};`,
        ...(model ? bindModel(parts, model) : []),
        "return self;",
      ],
    },
    {
      head: `void ${type}_free(${type} *self)`,
      body: [...(model ? [`if (self) ${modelType(prefix, model.manifest)}_free(self->model);`] : []), "free(self);"],
    },
    {
      comment: "Forgets all events, also those that are waiting. Early inputs keep their values.",
      head: `void ${type}_reset(${type} *self)`,
      body: [`${call("reset")};`, `${cell("eventIndex")} = ${cell("eventCount")} = self->unanswered = 0;`],
    },
  ];
}

function givingEvents({ prefix, upper, type, manifest, cell }: Parts): CFunction[] {
  const refuseUntaken = `if (${cell("eventIndex")} < ${cell("eventCount")}) return ${upper}_UNTAKEN;`;
  const refuseStranger = `if (instrument >= ${upper}_INSTRUMENTS) return ${upper}_NO_INSTRUMENT;`;
  const event = (kind: string, price = "0", size = "0", flags = "0"): string =>
    `(${prefix}_event){time, ${price}, ${size}, ${kind}, ${flags}, instrument, 0, 0}`;
  const levels = (side: string): string[] => [
    `if (${side}_count > ${levelsTaken(manifest)}) ${side}_count = ${levelsTaken(manifest)};`,
    `while (${side}_count--) *next++ = ${event(`${upper}_EVENT_${shout(side)}`, `${side}s[${side}_count].price`, `${side}s[${side}_count].size`)};`,
  ];
  const tradeKind = `side > 0 ? ${upper}_EVENT_BUY : side < 0 ? ${upper}_EVENT_SELL : ${upper}_EVENT_TRADE`;
  return [
    {
      comment: `Hands over events, and returns 0. They are not copied: keep them until a call returns ${upper}_NO_ROW.`,
      head: `int32_t ${type}_give(${type} *self, const ${prefix}_event *events, size_t count)`,
      body: [
        refuseUntaken,
        `${cell("events")} = (intptr_t)events;`,
        `${cell("eventCount")} = count;`,
        `${cell("eventIndex")} = 0;`,
        "return 0;",
      ],
    },
    {
      comment:
        "The same for one message that replaces an instrument's book with these levels, best first. They are copied.",
      head: `int32_t ${type}_give_levels(${type} *self, uint16_t instrument, int64_t time, const ${prefix}_level *bids, size_t bid_count, const ${prefix}_level *asks, size_t ask_count)`,
      body: [
        refuseStranger,
        refuseUntaken,
        `${prefix}_event *next = self->message;`,
        `*next++ = ${event(`${upper}_EVENT_CLEAR`)};`,
        ...levels("bid"),
        ...levels("ask"),
        `*next++ = ${event(`${upper}_EVENT_CONFIRM`)};`,
        `*next++ = ${event(`${upper}_EVENT_TRUNCATE`, "0", "0", `${upper}_FLAG_END`)};`,
        `return ${type}_give(self, self->message, next - self->message);`,
      ],
    },
    {
      comment:
        "The same for one trade. Its side is 1 if the buyer was the aggressor, -1 if the seller was, and 0 if unknown.",
      head: `int32_t ${type}_give_trade(${type} *self, uint16_t instrument, int64_t time, double price, double size, int side)`,
      body: [
        refuseStranger,
        refuseUntaken,
        `self->message[0] = ${event(tradeKind, "price", "size", `${upper}_FLAG_END`)};`,
        `return ${type}_give(self, self->message, 1);`,
      ],
    },
  ];
}

function takingRows({ prefix, upper, type, model }: Parts): CFunction[] {
  const guard = model?.manifest.stream ? refuseUnset(prefix, model.manifest.stream, "self->model") : [];
  return [
    {
      comment: `The critical path: takes events until they make a row, and answers it. Returns 0, ${upper}_NO_ROW or a failure.`,
      head: `int32_t ${type}_next(${type} *self)`,
      body: [
        ...guard,
        `int32_t status = ${call("tick")};`,
        "self->unanswered = 0;",
        `return status == ${NO_ROW} ? ${upper}_NO_ROW : status;`,
      ],
    },
    {
      comment: "The same for a burst: takes all the events, and answers only the last row that they make.",
      head: `int32_t ${type}_latest(${type} *self)`,
      body: [
        ...guard,
        "int32_t status;",
        `while ((status = ${call("update")}) == 0) self->unanswered = 1;`,
        "if (status > 0) return status;",
        `if (!self->unanswered) return ${upper}_NO_ROW;`,
        "self->unanswered = 0;",
        `return ${call("answer")};`,
      ],
    },
    {
      comment: "Does the model's work for the next row. Call it once the signal has been acted on.",
      head: `int32_t ${type}_prepare(${type} *self)`,
      body: [...guard, `return ${call("prepare")};`],
    },
    prepareStepFunction(prefix, type, guard, call("prepareStep")),
  ];
}

function reading({ prefix, upper, type, manifest, model }: Parts): CFunction[] {
  const lookUp = (list: readonly string[], otherwise: string): string[] => [
    `static const char *const names[] = {${list.map(quote).join(", ")}};`,
    `return number >= 0 && number < ${list.length} ? names[number] : ${otherwise};`,
  ];
  const stream = {
    comment: "For its early inputs. Ask for it again before each change, so that no earlier row sees the new values.",
    head: `${prefix}_stream *${type}_stream(${type} *self)`,
    body: [`${call("settle")};`, "return self->model;"],
  };
  return [
    {
      comment: "The last row. It never moves, and the next row overwrites it.",
      head: `const ${prefix}_signal *${type}_signal(const ${type} *self)`,
      body: [`return (const ${prefix}_signal *)(self->memory + ${manifest.cells.time});`],
    },
    {
      comment: `Its ${upper}_FEATURES features, likewise.`,
      head: `const double *${type}_features(const ${type} *self)`,
      body: [`return (const double *)(self->memory + ${manifest.row});`],
    },
    {
      comment: `An instrument's ${upper}_STATUS_ on that row, or ${upper}_NO_INSTRUMENT.`,
      head: `int64_t ${type}_status_of(const ${type} *self, uint16_t instrument)`,
      body: [
        `static const size_t offsets[] = {${manifest.instruments.map(({ status }) => status).join(", ")}};`,
        `return instrument < ${upper}_INSTRUMENTS ? CELL(int64_t, offsets[instrument]) : ${upper}_NO_INSTRUMENT;`,
      ],
    },
    ...(model?.manifest.stream ? [stream] : []),
    {
      comment: 'The name of a row\'s status, such as "ready".',
      head: `const char *${prefix}_status_name(int64_t number)`,
      body: lookUp(STATUSES, '"unknown"'),
    },
    {
      comment: "A feature's name, or NULL past the last.",
      head: `const char *${prefix}_feature_name(int64_t number)`,
      body: lookUp(manifest.features, "NULL"),
    },
  ];
}

/** The first part is the spans of memory that the code lists, and the second the stream's own snapshot. */
function snapshots({ prefix, type, manifest, model, cell }: Parts): CFunction[] {
  const { identity, spans } = manifest;
  const stream = model?.manifest.stream;
  const [firstOffset, firstBytes] = spans.first;
  const listSpans = [`${call("spans")};`, `const int64_t *spans = &CELL(int64_t, ${spans.offset});`];
  const eachSpan = `for (int64_t i = 0; i < 2 * ${cell("spanCount")}; i += 2)`;
  const writeStream = [
    "if (out.end > capacity) return 0;",
    `out.end += ${prefix}_stream_snapshot(self->model, out.bytes + out.end, capacity - out.end);`,
    "if (out.end == out.start) return 0;",
  ];
  const readStream = [
    `${call("settle")};`,
    `if ((status = ${prefix}_stream_restore(self->model, parts[1].bytes, parts[1].size))) return parts[1].size ? status : FOREIGN;`,
  ];
  return snapshotFunctions(type, {
    identity,
    maxBytes: [spans.maxBytes, stream ? maxStreamSnapshot(stream) : 0],
    write: [
      ...listSpans,
      `${eachSpan} append(&out, self->memory + spans[i], spans[i + 1]);`,
      "end_part(&out);",
      ...(stream ? writeStream : []),
      "end_part(&out);",
    ],
    read: [
      `if (parts[0].size < ${firstBytes}) return DAMAGED;`,
      ...(stream ? readStream : ["if (parts[1].size) return FOREIGN;"]),
      `memcpy(self->memory + ${firstOffset}, parts[0].bytes, ${firstBytes});`,
      ...listSpans,
      "size_t end = 0;",
      `${eachSpan} end += spans[i + 1];`,
      `if (end != parts[0].size) return ${type}_reset(self), DAMAGED;`,
      "end = 0;",
      `${eachSpan} memcpy(self->memory + spans[i], parts[0].bytes + end, spans[i + 1]), end += spans[i + 1];`,
      `${cell("eventIndex")} = ${cell("eventCount")} = self->unanswered = 0;`,
    ],
  });
}

/** The files of a pipeline's C library, with its model, by name. */
export function printPipelineLibrary(prefix: string, pipeline: CPipeline, model?: CScoringModel): Map<string, string> {
  const { manifest } = pipeline;
  const type = `${prefix}_pipeline`;
  const cell = (name: CellName): string =>
    `CELL(${PIPELINE_CELLS[name] === "int64" ? "int64_t" : "double"}, ${manifest.cells[name]})`;
  const parts: Parts = { prefix, upper: prefix.toUpperCase(), type, manifest, model, cell };
  const fields = [
    `_Alignas(ALIGNMENT) char memory[${manifest.memoryBytes}];`,
    `${prefix}_event message[${2 * levelsTaken(manifest) + EVENTS_AROUND_LEVELS}];`,
    "int unanswered;",
    ...(model ? [`${modelType(prefix, model.manifest)} *model;`] : []),
  ];
  return printFiles(prefix, {
    kind: "pipeline",
    instructionSet: manifest.machine.instructionSet,
    statuses: PIPELINE_STATUSES,
    failures: [...manifest.failures, ...(model?.manifest.failures ?? [])],
    programs: new Map<string, CProgram>([[type, pipeline], ...(model ? [[prefix, model] as const] : [])]),
    glue: [
      "typedef int64_t __attribute__((may_alias)) any_int64_t;\ntypedef double __attribute__((may_alias)) any_double;",
      "#define CELL(type, offset) (*(any_##type *)(self->memory + offset))",
      declareWeights(type, "pipeline_constants"),
      declareEntries(type, Object.values(PIPELINE_ENTRIES)),
      ...(model ? [modelGlue(prefix)] : []),
      SNAPSHOT_GLUE,
    ],
    handles: [
      ...(model ? [drivenHandle(prefix, model.manifest)] : []),
      {
        type,
        fields: fields.join(" "),
        declarations: declarations(parts),
        functions: [lifetime, givingEvents, takingRows, reading, snapshots].flatMap((functionsOf) =>
          functionsOf(parts),
        ),
      },
    ],
  });
}
