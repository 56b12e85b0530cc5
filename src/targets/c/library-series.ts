// The functions of a C library that answer a series of rows.
import { bytesPer, sizeOf } from "../../base/tensor.ts";
import {
  type Manifest,
  type Port,
  SERIES_ENTRIES,
  SERIES_FIELDS,
  type StreamManifest,
} from "../../runtime/manifest.ts";
import { call, handle, refuseUnset, withIdentifiers } from "./library-api.ts";
import { asComment, type CFunction, type CHandle, enumOf } from "./library-text.ts";
import { scalarType } from "./scalars.ts";

const rowBytes = ({ dims, dtype }: Port): number => sizeOf(dims) * bytesPer(dtype);

function inputsOf({ stream, inputs }: Manifest) {
  const ports = stream?.inputs ?? inputs.map((port) => ({ ...port, role: { kind: "tick" } as const }));
  return withIdentifiers(ports).map((port) => ({ ...port, kind: port.role.kind, rows: `input_${port.id}` }));
}

const earlyInputsOf = (manifest: Manifest) => inputsOf(manifest).filter(({ kind }) => kind === "early");

function headOf(name: string, type: string, manifest: Manifest): string {
  const inputs = inputsOf(manifest).flatMap(({ kind, dtype, rows, id }) =>
    kind === "state" ? [] : [`const ${scalarType(dtype)} *${rows}`, ...(kind === "early" ? [`int per_row_${id}`] : [])],
  );
  const outputs = withIdentifiers(manifest.outputs).map(({ dtype, id }) => `${scalarType(dtype)} *output_${id}`);
  return `int32_t ${name}(${[`${type} *self`, "size_t rows", ...inputs, ...outputs, "size_t *answered"].join(", ")})`;
}

function commentOn(manifest: Manifest, ...sentences: string[]): string {
  const early = earlyInputsOf(manifest).length > 0;
  return [
    ...sentences,
    ...(early ? ["An early input has one value for all rows or, if its per_row is not 0, one for each."] : []),
    "Returns 0 or a failure. Unless answered is NULL, it gets the number of answers that were written before any failure.",
  ].join("\n   ");
}

const returnIfUnder = (rows: number): string[] => ["if (answered) *answered = 0;", `if (rows < ${rows}) return 0;`];

/** Fills in the table of `SERIES_ENTRIES`, and returns what the entry does. */
function callLoop(entry: keyof typeof SERIES_ENTRIES, manifest: Manifest, end: string, threads: number): string[] {
  const number = (value: string | number): string => `{.number = ${value}}`;
  const address = (value: string): string => `{.address = ${value}}`;
  const fields = {
    rows: number("rows"),
    first: number(0),
    end: number(end),
    threads: number(threads),
    memory: address("self->memory"),
  };
  const inputs = inputsOf(manifest).map((port) => {
    const step = port.kind === "early" ? `per_row_${port.id} ? ${rowBytes(port)} : 0` : rowBytes(port);
    return `${address(port.kind === "state" ? "0" : port.rows)}, ${number(step)}`;
  });
  const outputs = withIdentifiers(manifest.outputs).map(({ id }) => address(`output_${id}`));
  return [
    "union { int64_t number; const void *address; } table[] = {",
    ...[SERIES_FIELDS.map((field) => fields[field]).join(", "), ...inputs, ...outputs].map((line) => `  ${line},`),
    "};",
    `int32_t status = ${SERIES_ENTRIES[entry]}(model_weights, (char *)table);`,
    `if (answered) *answered = status ? (size_t)table[${SERIES_FIELDS.indexOf("first")}].number : ${end};`,
    "return status;",
  ];
}

export function streamRunFunction(prefix: string, manifest: Manifest, stream: StreamManifest): CFunction {
  const type = `${prefix}_stream`;
  const early = earlyInputsOf(manifest);
  return {
    comment: commentOn(
      manifest,
      "A tick for each row. Each output gets a row for each, with NaN where the tick was not ready.",
      ...(early.length > 0 ? ["An early input that is NULL keeps its value."] : []),
    ),
    head: headOf(`${type}_run`, type, manifest),
    body: [
      ...returnIfUnder(1),
      ...early.map(({ id, rows }) => `if (${rows}) ${type}_set_${id}(self, ${rows});`),
      ...refuseUnset(prefix, stream),
      ...callLoop("runRows", manifest, "rows", 1),
    ],
  };
}

/** How `predict` goes through the rows, if it can. */
function planOf(manifest: Manifest) {
  const { series, stream, threads } = manifest;
  if (series) {
    const window = Math.max(1, stream?.report.windowRows ?? 1);
    return {
      window,
      memoryBytes: threads * series.threadBytes,
      summary:
        window > 1
          ? `Answers each full window of the rows, as a stream would: there are rows - ${window - 1} answers, or none.`
          : "Answers each row, as a session would.",
      steps: callLoop("predict", manifest, `rows - ${window - 1}`, threads),
    };
  }
  if (!stream?.runsRows || stream.logs.length > 0) return undefined;
  return {
    window: 1,
    memoryBytes: stream.memoryBytes,
    summary: "Answers each row, as a new stream would.",
    steps: [
      `${call("reset")};`,
      ...earlyInputsOf(manifest).map(
        (port) => `memcpy(self->memory + ${port.offset}, ${port.rows}, ${rowBytes(port)});`,
      ),
      `${call("set")};`,
      ...callLoop("runRows", manifest, "rows", 1),
    ],
  };
}

/** The handle for `predict`, or the header's note on why there is none. */
export function predictorOf(prefix: string, manifest: Manifest): { handles: CHandle[]; notes: string[] } {
  const plan = planOf(manifest);
  const name = `${prefix}_predict`;
  if (manifest.seriesRefusal || !plan) {
    const reason = manifest.seriesRefusal ?? "the library was built without the code for a series of rows";
    return { handles: [], notes: [asComment(`There is no ${name}, because ${reason}`)] };
  }
  const type = `${prefix}_predictor`;
  const { functions, fields } = handle(type, { ...manifest, threads: 1 }, plan.memoryBytes, { input: [], output: [] });
  const predict = {
    comment: commentOn(manifest, plan.summary),
    head: headOf(name, type, manifest),
    body: [...returnIfUnder(plan.window), ...plan.steps],
  };
  const declarations = [enumOf([`${prefix.toUpperCase()}_WINDOW_ROWS = ${plan.window}`])];
  return { handles: [{ type, fields, declarations, functions: [...functions, predict] }], notes: [] };
}
