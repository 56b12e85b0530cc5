// The protocol's sequences, each of which is a stream of the model.
import { PretickError } from "../base/errors.ts";
import { type Shape, sameShape, type TypedArray } from "../base/tensor.ts";
import { IdleWork } from "../runtime/idle.ts";
import type { TensorInfo } from "../runtime/manifest.ts";
import type { Stream, TickStatus } from "../runtime/stream.ts";
import { show } from "../runtime/values.ts";
import { Refusal } from "../service/access.ts";
import {
  type GivenTensor,
  type NamedTensor,
  type Parameters,
  readInputs,
  refuseShape,
  requireAll,
} from "./protocol.ts";
import type { ModelVersion } from "./version.ts";

const MAX_ID_LENGTH = 256;
/** All sequences together. */
const MAX_STREAM_BYTES = 4 * 2 ** 30;

/** A request's place in its sequence. */
export interface SequencePosition {
  readonly id: string;
  readonly start: boolean;
  readonly end: boolean;
}

export interface SequenceAnswer {
  readonly version: ModelVersion;
  readonly status: TickStatus;
  readonly outputs: readonly NamedTensor[];
}

interface Sequence {
  readonly version: ModelVersion;
  readonly stream: Stream<TypedArray>;
}

/** An id of 0 or "" is the protocol's way to say that there is no sequence. */
export function stepOf(parameters: Parameters): SequencePosition | undefined {
  const { sequence_id: id = "", sequence_start: start = false, sequence_end: end = false } = parameters;
  if (typeof start !== "boolean" || typeof end !== "boolean")
    throw new PretickError("sequence_start and sequence_end are true or false");
  if (id === "" || id === 0 || id === 0n) {
    if (start || end) throw new PretickError("sequence_start and sequence_end need a sequence_id other than 0");
    return undefined;
  }
  if (typeof id === "string" ? id.length > MAX_ID_LENGTH : typeof id !== "bigint" && !Number.isSafeInteger(id))
    throw new PretickError(`a sequence_id is a whole number or up to ${MAX_ID_LENGTH} characters, not ${show(id)}`);
  return { id: String(id), start, end };
}

/** One row is the same row as [20], [1, 20] or [1, 1, 20]. */
function rowShape(tensor: GivenTensor, { dims }: TensorInfo): Shape {
  const [given, expected] = [tensor.shape, dims].map((shape) => shape.filter((extent) => extent !== 1));
  return sameShape(given, expected) ? dims : refuseShape(tensor, dims, ", in a sequence");
}

/** A stream for each open sequence. It stays with the version of the model on which it started. */
export class Sequences {
  readonly #open = new Map<string, Sequence & { readonly expiry: NodeJS.Timeout }>();
  /** The sequences that have work left for their next ticks. They take turns. */
  readonly #unprepared = new Set<string>();
  #turns = this.#unprepared.values();
  readonly #idle = new IdleWork(() => this.#prepareStep());
  readonly #most: number;
  readonly #idleMillis: number;

  constructor(most: number, idleMillis: number) {
    this.#most = most;
    this.#idleMillis = idleMillis;
  }

  get size(): number {
    return this.#open.size;
  }

  /** The version that would answer this step, if it continues a sequence. */
  versionOf({ id, start }: SequencePosition): ModelVersion | undefined {
    return start ? undefined : this.#open.get(id)?.version;
  }

  /** A step with the wrong inputs changes nothing. The stream then prepares in slices, between requests. */
  tick(step: SequencePosition, given: readonly GivenTensor[], newest: ModelVersion): SequenceAnswer {
    const { version, stream } = step.start ? this.#create(step.id, newest) : this.#find(step.id);
    const { tick, early } = stream.takes;
    const arrays = readInputs(given, [...tick, ...early], rowShape);
    requireAll(step.start ? [...tick, ...early] : tick, arrays);

    const changed = early.filter(({ name }) => name in arrays);
    if (changed.length > 0) stream.set(Object.fromEntries(changed.map(({ name }) => [name, arrays[name]])));
    for (const { name } of tick) stream.inputs[name].set(arrays[name] as never);
    const status = stream.tick();
    const outputs = version.model.outputs.map((port) => ({ ...port, data: stream.outputs[port.name].slice() }));

    if (step.start || step.end) this.#close(step.id);
    if (step.start && !step.end) {
      const expiry = setTimeout(() => this.#close(step.id), this.#idleMillis).unref();
      this.#open.set(step.id, { version, stream, expiry });
    }
    if (!step.end) {
      this.#unprepared.add(step.id);
      this.#idle.start();
    }
    return { version, status, outputs };
  }

  #prepareStep(): boolean {
    const { done, value: id } = this.#turns.next();
    if (done) {
      this.#turns = this.#unprepared.values();
      return this.#unprepared.size > 0;
    }
    this.#unprepared.delete(id);
    try {
      if (this.#open.get(id)?.stream.prepareStep()) this.#unprepared.add(id);
    } catch {
      // The next tick does the same work, and reports its failure.
    }
    return this.#unprepared.size > 0;
  }

  #create(id: string, version: ModelVersion): Sequence {
    if (version.streamBytes === undefined)
      throw new PretickError("this model has no sequences: serve it with --window or --state");
    const most = Math.min(this.#most, Math.ceil(MAX_STREAM_BYTES / version.streamBytes));
    if (this.size >= most && !this.#open.has(id))
      throw new Refusal(429, `${this.size} sequences are open, which is the limit: end some with sequence_end`);
    return { version, stream: version.model.createStream() };
  }

  #find(id: string): Sequence {
    const sequence = this.#open.get(id);
    if (!sequence)
      throw new PretickError(
        `sequence ${show(id)} is not open: it has not started, has ended, or was idle for ` +
          `${this.#idleMillis / 1000} s. Begin it with sequence_start`,
      );
    sequence.expiry.refresh();
    return sequence;
  }

  #close(id: string): void {
    clearTimeout(this.#open.get(id)?.expiry);
    this.#open.delete(id);
  }
}
