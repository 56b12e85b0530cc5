import { isGpu } from "../../base/machine.ts";
import { bytesPer, formatShape, sizeOf } from "../../base/tensor.ts";
import {
  DEVICE_ENTRIES,
  ENTRIES,
  type Manifest,
  MORE_TO_PREPARE,
  type Port,
  SETTLE,
  START_THREADS,
  type StreamManifest,
} from "../../runtime/manifest.ts";
import { streamSnapshotFunctions } from "./library-snapshot.ts";
import { type CFunction, type CHandle, enumOf, identifiersFor, quote } from "./library-text.ts";
import { scalarType } from "./scalars.ts";

export function withIdentifiers<P extends Port>(ports: readonly P[]): (P & { readonly id: string })[] {
  const ids = identifiersFor(ports.map(({ name }) => name));
  return ports.map((port, i) => ({ ...port, id: ids[i] }));
}

type Named = Port & { readonly id: string };
type Ports = Readonly<Record<"input" | "output", readonly Named[]>>;

const commentOn = ({ name, dtype, dims }: Port): string => `${quote(name)}: ${dtype} ${formatShape(dims)}`;

/** What all of a model's handles have in common. `start` readies new memory. */
export function handle(
  type: string,
  { threads, machine }: Pick<Manifest, "threads" | "machine">,
  memoryBytes: number,
  ports: Ports,
  start = "",
): CHandle {
  const all = (["input", "output"] as const).flatMap((side) => ports[side].map((port) => ({ side, port })));
  const accessors = all.map(({ side, port }) => {
    const element = `${side === "output" ? "const " : ""}${scalarType(port.dtype)}`;
    return {
      comment: commentOn(port),
      head: `${element} *${type}_${side}_${port.id}(${type} *self)`,
      body: [`return (${element} *)(self->memory + ${port.offset});`],
    };
  });
  const create = {
    comment: "NULL if this CPU cannot run the model, or memory is short.",
    head: `${type} *${type}_new(void)`,
    body: [
      `${type} *self = allocate(sizeof *self);`,
      "if (!self) return 0;",
      ...(threads > 1 ? [`${START_THREADS}(0, 0, 0);`] : []),
      ...(start ? [start] : []),
      "return self;",
    ],
  };
  const free = {
    head: `void ${type}_free(${type} *self)`,
    body: [
      ...(threads > 1 ? [`if (self) ${SETTLE}(self->memory);`] : []),
      ...(isGpu(machine) ? [`if (self) ${call("close")};`] : []),
      "free(self);",
    ],
  };
  return {
    type,
    fields: `_Alignas(ALIGNMENT) char memory[${memoryBytes}];`,
    declarations: [enumOf(all.map(({ side, port }) => sizeConstant(`${type}_${side}`, port)))],
    functions: [create, free, ...accessors],
  };
}

const sizeConstant = (stem: string, { id, dims }: Named): string =>
  `${`${stem}_${id}_size`.toUpperCase()} = ${sizeOf(dims)}`;

export const call = (entry: keyof typeof ENTRIES | keyof typeof DEVICE_ENTRIES): string =>
  `${{ ...ENTRIES, ...DEVICE_ENTRIES }[entry]}(model_weights, self->memory)`;

export function sessionHandle(prefix: string, manifest: Manifest): CHandle {
  const type = `${prefix}_session`;
  const ports = { input: withIdentifiers(manifest.inputs), output: withIdentifiers(manifest.outputs) };
  const base = handle(type, manifest, manifest.memoryBytes, ports);
  const run = {
    comment: "Computes the outputs from the inputs, and allocates nothing. Returns a status.",
    head: `int32_t ${type}_run(${type} *self)`,
    body: [`return ${call("run")};`],
  };
  return { ...base, functions: [...base.functions, run] };
}

const earlyInputs = (stream: StreamManifest) =>
  withIdentifiers(stream.inputs).filter(({ role }) => role.kind === "early");

/** The C that returns while an early input of the stream `self` has no value. */
export function refuseUnset(prefix: string, stream: StreamManifest, self = "self"): string[] {
  const allGiven = earlyInputs(stream).map((_, i) => `${self}->given[${i}]`);
  return allGiven.length > 0 ? [`if (!(${allGiven.join(" && ")})) return ${prefix.toUpperCase()}_UNSET;`] : [];
}

/** The function `prepare_step` of a stream or a pipeline. `step` is the C that calls its entry point. */
export function prepareStepFunction(prefix: string, type: string, guard: readonly string[], step: string): CFunction {
  const more = `${prefix.toUpperCase()}_MORE_TO_PREPARE`;
  return {
    comment: `Does one short slice of that work. Returns ${more}, 0 when none is left, or a failure.`,
    head: `int32_t ${type}_prepare_step(${type} *self)`,
    body: [...guard, `int32_t status = ${step};`, `return status == ${MORE_TO_PREPARE} ? ${more} : status;`],
  };
}

/** A stream with its early inputs and snapshots, which no call ticks. */
function idleStream(prefix: string, manifest: Manifest, stream: StreamManifest, ports: Ports): CHandle {
  const type = `${prefix}_stream`;
  const early = earlyInputs(stream);
  const base = handle(type, manifest, stream.memoryBytes, ports, `${call("reset")};`);
  const setters = early.map((port, i) => ({
    comment: `The early input ${commentOn(port)}`,
    head: `void ${type}_set_${port.id}(${type} *self, const ${scalarType(port.dtype)} *values)`,
    body: [
      `memcpy(self->memory + ${port.offset}, values, ${sizeOf(port.dims) * bytesPer(port.dtype)});`,
      `self->given[${i}] = 1;`,
      `${call("set")};`,
    ],
  }));
  return {
    type,
    fields: base.fields + (early.length > 0 ? ` char given[${early.length}];` : ""),
    declarations: [...base.declarations, ...early.map((port) => `enum { ${sizeConstant(`${type}_input`, port)} };`)],
    functions: [
      ...base.functions,
      ...setters,
      ...streamSnapshotFunctions(
        type,
        stream,
        call,
        isGpu(manifest.machine) ? [`if (${call("fetch")}) return 0;`] : [],
      ),
    ],
  };
}

export function streamHandle(prefix: string, manifest: Manifest, stream: StreamManifest): CHandle {
  const arriving = withIdentifiers(stream.inputs).filter(({ role }) => role.kind === "window" || role.kind === "tick");
  const base = idleStream(prefix, manifest, stream, { input: arriving, output: withIdentifiers(stream.outputs) });
  const guard = refuseUnset(prefix, stream);
  const method = (name: string, comment: string, ...body: string[]): CFunction => ({
    comment,
    head: `int32_t ${base.type}_${name}(${base.type} *self)`,
    body,
  });
  const methods = [
    method(
      "tick",
      "The critical path: takes the inputs, and answers in the outputs.",
      ...guard,
      `return ${call("tick")};`,
    ),
    method(
      "push",
      "Takes a tick that needs no answer.",
      ...(stream.logs.length > 0 ? [] : guard),
      `return ${call("push")};`,
    ),
    method("prepare", "Does the work for the next tick.", ...guard, `return ${call("prepare")};`),
    prepareStepFunction(prefix, base.type, guard, call("prepareStep")),
    method(
      "prepare_in_background",
      "Prepares on another thread, if the model has one to spare.",
      ...guard,
      `${call("prepareInBackground")};`,
      "return 0;",
    ),
    method("reset", "Forgets all rows and state. Early inputs keep their values.", `return ${call("reset")};`),
  ];
  return { ...base, functions: [...base.functions, ...methods] };
}

/** The stream or session that a pipeline drives. Its user may read the outputs, but has no call that runs it. */
export function drivenHandle(prefix: string, manifest: Manifest): CHandle {
  const { stream, memoryBytes } = manifest;
  const ports = { input: [], output: withIdentifiers((stream ?? manifest).outputs) };
  return stream
    ? idleStream(prefix, manifest, stream, ports)
    : handle(`${prefix}_session`, manifest, memoryBytes, ports);
}
