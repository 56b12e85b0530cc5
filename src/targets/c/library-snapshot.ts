// Snapshots in a C library. They are the bytes that `runtime/snapshot.ts` defines, in a buffer of the caller's.
import { bytesPer, sizeOf } from "../../base/tensor.ts";
import type { ENTRIES, StreamManifest } from "../../runtime/manifest.ts";
import { SNAPSHOT_FORMAT, snapshotBytes } from "../../runtime/snapshot.ts";
import { type CFunction, quote } from "./library-text.ts";

export const SNAPSHOT_STATUSES = {
  damaged: [-4, "these bytes are no snapshot, or it is damaged or cut short"],
  newer: [-5, "this snapshot has a newer format: build the library with a newer Pretick"],
  foreign: [-6, "this snapshot is of another model or pipeline, or of other shapes, windows or states"],
} as const;

const { magic, version, fields } = SNAPSHOT_FORMAT;
const { damaged, newer, foreign } = SNAPSHOT_STATUSES;

/** The container. A writer goes on counting past its buffer's end, so only its last call needs to check. */
export const SNAPSHOT_GLUE = `enum { DAMAGED = ${damaged[0]}, NEWER = ${newer[0]}, FOREIGN = ${foreign[0]} };
typedef struct { const char *bytes; size_t size; } part;
typedef struct { char *bytes; size_t capacity, start, end, parts; } writer;

static uint32_t word_at(const char *bytes) { uint32_t word; memcpy(&word, bytes, 4); return word; }
static void set_word(char *bytes, uint32_t word) { memcpy(bytes, &word, 4); }

static uint32_t checksum(const char *bytes, size_t size) {
  uint32_t table[256], crc = ~0u;
  for (uint32_t i = 0; i < 256; i++) {
    table[i] = i;
    for (int bit = 0; bit < 8; bit++) table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0xedb88320 : 0);
  }
  for (size_t i = ${fields.count}; i < size; i++) crc = crc >> 8 ^ table[(crc ^ bytes[i]) & 255];
  return ~crc;
}

static void append(writer *out, const void *bytes, size_t size) {
  if (out->end + size <= out->capacity) memcpy(out->bytes + out->end, bytes, size);
  out->end += size;
}

static void end_part(writer *out) {
  if (out->end <= out->capacity) set_word(out->bytes + ${fields.lengths} + 4 * out->parts, out->end - out->start);
  out->parts++;
  out->start = out->end;
}

static writer begin_snapshot(void *buffer, size_t capacity, const char *identity, size_t count) {
  size_t start = ${fields.lengths} + 4 * (count + 1);
  writer out = {buffer, capacity, start, start, 0};
  append(&out, identity, strlen(identity));
  end_part(&out);
  return out;
}

static size_t end_snapshot(writer *out) {
  if (out->end > out->capacity) return 0;
  set_word(out->bytes + ${fields.magic}, ${magic});
  set_word(out->bytes + ${fields.version}, ${version});
  set_word(out->bytes + ${fields.count}, out->parts);
  set_word(out->bytes + ${fields.checksum}, checksum(out->bytes, out->end));
  return out->end;
}

static int32_t open_snapshot(const char *bytes, size_t size, const char *identity, part *parts, size_t count) {
  if (size < ${fields.lengths} || word_at(bytes + ${fields.magic}) != ${magic}) return DAMAGED;
  if (word_at(bytes + ${fields.version}) != ${version}) return NEWER;
  if (word_at(bytes + ${fields.checksum}) != checksum(bytes, size)) return DAMAGED;
  if (word_at(bytes + ${fields.count}) != count + 1) return FOREIGN;
  size_t end = ${fields.lengths} + 4 * (count + 1);
  for (size_t i = 0; i <= count; i++) {
    if (end > size) return DAMAGED;
    part next = {bytes + end, word_at(bytes + ${fields.lengths} + 4 * i)};
    if ((end += next.size) > size) return DAMAGED;
    if (i > 0) parts[i - 1] = next;
    else if (next.size != strlen(identity) || memcmp(next.bytes, identity, next.size)) return FOREIGN;
  }
  return 0;
}`;

interface SnapshotParts {
  readonly identity: string;
  /** The most bytes that each part may have. */
  readonly maxBytes: readonly number[];
  /** Statements that append each part to `out`, and end it. */
  readonly write: readonly string[];
  /** Statements that check `parts` before they change anything, and take them up. */
  readonly read: readonly string[];
}

/** The same three functions for a stream and for a pipeline. */
export function snapshotFunctions(type: string, { identity, maxBytes, write, read }: SnapshotParts): CFunction[] {
  const count = maxBytes.length;
  return [
    {
      comment: "A buffer of this many bytes holds any snapshot.",
      head: `size_t ${type}_max_snapshot(void)`,
      body: [`return ${snapshotBytes(identity, maxBytes)};`],
    },
    {
      comment: "Writes all that it remembers, and returns the number of bytes, or 0 if the buffer is too small.",
      head: `size_t ${type}_snapshot(${type} *self, void *buffer, size_t capacity)`,
      body: [
        `writer out = begin_snapshot(buffer, capacity, ${quote(identity)}, ${count});`,
        ...write,
        "return end_snapshot(&out);",
      ],
    },
    {
      comment: "Takes up a snapshot from C, Python or Node, and returns 0. One that is refused changes nothing.",
      head: `int32_t ${type}_restore(${type} *self, const void *snapshot, size_t size)`,
      body: [
        `part parts[${count}];`,
        `int32_t status = open_snapshot(snapshot, size, ${quote(identity)}, parts, ${count});`,
        "if (status) return status;",
        ...read,
        "return 0;",
      ],
    },
  ];
}

/** One input's share of a stream's snapshot, as C. */
interface InputPart {
  readonly maxBytes: number;
  readonly write?: string;
  readonly fits: string;
  readonly restore?: string;
  /** For a window: puts in place the row that is `left` rows from its end. */
  readonly replay?: { readonly row: string; readonly rows: string };
}

function inputParts({ inputs, logs, rowCount, report }: StreamManifest): InputPart[] {
  const placeAmongItsKind = (i: number): number =>
    inputs.slice(0, i).filter(({ role }) => role.kind === inputs[i].role.kind).length;
  const partOf = ({ role, dtype, dims, offset }: (typeof inputs)[number], i: number): InputPart => {
    const bytes = sizeOf(dims) * bytesPer(dtype);
    const size = `parts[${i}].size`;
    const write = `append(&out, self->memory + ${offset}, ${bytes});`;
    const restore = `memcpy(self->memory + ${offset}, parts[${i}].bytes, ${size});`;
    const wholeOrEmpty = `(${size} == 0 || ${size} == ${bytes})`;
    switch (role.kind) {
      case "tick":
        return { maxBytes: 0, fits: wholeOrEmpty };
      case "state":
        return { maxBytes: bytes, write, fits: `${size} == ${bytes}`, restore };
      case "early": {
        const given = `self->given[${placeAmongItsKind(i)}]`;
        return {
          maxBytes: bytes,
          write: `if (${given}) ${write}`,
          fits: wholeOrEmpty,
          restore: `${given} = ${size} > 0; ${restore}`,
        };
      }
      case "window": {
        const { offset: log, cursor, length } = logs[placeAmongItsKind(i)];
        const count = `word_at(self->memory + ${rowCount})`;
        const first = `(word_at(self->memory + ${cursor}) + ${length} - rows)`;
        const rows = `${size} / ${bytes}`;
        return {
          maxBytes: length * bytes,
          write: `{ size_t rows = ${count} < ${length} ? ${count} : ${length}; append(&out, self->memory + ${log} + ${first} * ${bytes}, rows * ${bytes}); }`,
          fits: `${size} % ${bytes} == 0 && ${rows} <= ${report.windowRows}`,
          replay: {
            row: `memcpy(self->memory + ${offset}, parts[${i}].bytes + ${size} - left * ${bytes}, ${bytes});`,
            rows,
          },
        };
      }
    }
  };
  return inputs.map(partOf);
}

export const maxStreamSnapshot = (stream: StreamManifest): number =>
  snapshotBytes(
    stream.identity,
    inputParts(stream).map(({ maxBytes }) => maxBytes),
  );

/** `call` gives the C that calls an entry point on `self`. */
export function streamSnapshotFunctions(
  type: string,
  stream: StreamManifest,
  call: (entry: keyof typeof ENTRIES) => string,
  beforeWriting: readonly string[],
): CFunction[] {
  const parts = inputParts(stream);
  const windows = parts.flatMap(({ replay }) => replay ?? []);
  return snapshotFunctions(type, {
    identity: stream.identity,
    maxBytes: parts.map(({ maxBytes }) => maxBytes),
    write: [...beforeWriting, ...parts.flatMap(({ write }) => [...(write ? [write] : []), "end_part(&out);"])],
    read: [
      ...parts.map(({ fits }) => `if (!(${fits})) return FOREIGN;`),
      `${call("reset")};`,
      ...parts.flatMap(({ restore }) => restore ?? []),
      `${call("set")};`,
      "size_t left = 0;",
      ...windows.map(({ rows }) => `if (left < ${rows}) left = ${rows};`),
      "for (; left > 0; left--) {",
      ...windows.map(({ row, rows }) => `  if (left <= ${rows}) ${row}`),
      `  if ((status = ${call("push")}) > 0) return status;`,
      "}",
    ],
  });
}
