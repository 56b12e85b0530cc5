import { parse } from "node:path";
import { PretickError } from "../base/errors.ts";
import type { CompileOptions } from "../compiler/options.ts";
import { show } from "../runtime/values.ts";
import { HOW_TO_SET_A_TOKEN, Refusal } from "../service/access.ts";
import type { Logger } from "../service/log.ts";
import { buildInSubprocess } from "./build-client.ts";
import type { Cancellation } from "./cancellation.ts";
import type { Limits } from "./limits.ts";
import { type InferRequest, type InferResponse, type NamedTensor, named } from "./protocol.ts";
import { ByteBudget, overloaded, type QueuedRequest, WorkQueue } from "./queue.ts";
import { type SequencePosition, Sequences, stepOf } from "./sequences.ts";
import { ModelVersion, type VersionContext } from "./version.ts";

const MAX_UNDER_WAY = 8192;
/** In requests of the largest size: the tensors of one batch, and of all together. */
const BATCH_BUDGET = 8;
const TOTAL_BUDGET = 32;

export interface ServiceOptions {
  readonly compile: CompileOptions;
  readonly limits: Limits;
  readonly log: Logger;
  /** Clients had to bring a token, so they may change the model. */
  readonly authenticated: boolean;
  /** Ends the builds that are under way. */
  readonly signal: AbortSignal;
}

// biome-ignore lint/correctness/useYield: it is a job of one step
function* inOneGo<T>(work: () => T): QueuedRequest<T> {
  return work();
}

/** One model behind the protocol, whichever transport carries it. */
export class Service {
  readonly name: string;
  readonly limits: Limits;
  readonly log: Logger;
  readonly budget: ByteBudget;
  readonly sequences: Sequences;
  readonly queue: WorkQueue;
  failedLoads = 0;
  readonly #path: string;
  readonly #authenticated: boolean;
  readonly #context: VersionContext;
  #version: ModelVersion;
  #loading = false;
  #underWay = 0;

  static async open(path: string, options: ServiceOptions): Promise<Service> {
    const build = buildInSubprocess(options.signal);
    const context = { build, options: options.compile, queue: new WorkQueue() };
    return new Service(path, await ModelVersion.load(path, 1, context), context, options);
  }

  private constructor(path: string, version: ModelVersion, context: VersionContext, options: ServiceOptions) {
    const { limits, log, authenticated } = options;
    this.name = parse(path).name;
    this.limits = limits;
    this.log = log;
    this.budget = new ByteBudget(TOTAL_BUDGET * limits.requestBytes);
    this.sequences = new Sequences(limits.sequences, limits.sequenceIdleMillis);
    this.queue = context.queue;
    this.#path = path;
    this.#authenticated = authenticated;
    this.#context = context;
    this.#version = version;
  }

  get version(): ModelVersion {
    return this.#version;
  }

  serves(name: string, number = "", version = this.#version): boolean {
    return name === this.name && (number === "" || number === String(version.number));
  }

  find(name: string, number = "", version = this.#version): ModelVersion {
    if (this.serves(name, number, version)) return version;
    const asked = `${show(name)}${number && ` of version ${show(number)}`}`;
    throw new Refusal(404, `there is no model ${asked} here, only ${show(this.name)} of version ${version.number}`);
  }

  async infer(request: InferRequest, cancellation: Cancellation): Promise<InferResponse> {
    const step = stepOf(request.parameters);
    const continued = step && this.sequences.versionOf(step);
    const version = this.find(request.model, request.version, continued);
    for (const { name, parameters } of request.outputs) {
      named(version.model.outputs, name, "output");
      if (parameters.classification || parameters.shared_memory_region)
        throw new PretickError("outputs come as plain tensors: classification and shared memory are not supported");
    }
    if (request.outputs.length > version.model.outputs.length) throw new PretickError("an output is asked for twice");
    if (this.#underWay >= MAX_UNDER_WAY) throw overloaded(`${MAX_UNDER_WAY} requests are under way`);
    // A tick that was turned away would leave a hole in its sequence, so load is shed from all the rest.
    if (!continued && this.queue.waitMillis > this.limits.waitMillis)
      throw overloaded(`this request would wait more than ${this.limits.waitMillis} ms`);
    this.#underWay++;
    try {
      return await (step
        ? this.#tick(request, step, version, cancellation)
        : this.#run(request, version, cancellation));
    } finally {
      this.#underWay--;
    }
  }

  /** Reads the model's file again. Until the new version has been compiled and has run, the old one answers. */
  async reload(name: string, parameters: readonly string[]): Promise<void> {
    this.#requireRightToChange();
    this.find(name);
    if (parameters.length > 0)
      throw new PretickError(`a load takes no ${show(parameters[0])}: replace the model's file, then load it by name`);
    if (this.#loading) throw new Refusal(409, "the model is being loaded already: try again when that is done");
    this.#loading = true;
    try {
      const next = await ModelVersion.load(this.#path, this.#version.number + 1, this.#context);
      if (this.#version.finite && !next.finite)
        throw new PretickError("the new model gives no finite answer to a trial input, which the old one did");
      this.#version = next;
      this.log.info({ model: name, version: next.number }, "loaded");
    } catch (error) {
      this.failedLoads++;
      this.log.error({ model: name, reason: (error as Error).message }, "not loaded: the old version stays");
      throw error;
    } finally {
      this.#loading = false;
    }
  }

  unload(): never {
    this.#requireRightToChange();
    throw new Refusal(501, "a server has one model, which cannot be unloaded: stop the server");
  }

  #requireRightToChange(): void {
    if (!this.#authenticated)
      throw new Refusal(403, `changing the model needs a server that has a token: ${HOW_TO_SET_A_TOKEN}`);
  }

  async #run(request: InferRequest, version: ModelVersion, cancellation: Cancellation): Promise<InferResponse> {
    const batch = version.read(request.inputs);
    const bytes = (batch.size - 1) * version.sampleBytes;
    const most = BATCH_BUDGET * this.limits.requestBytes;
    if (bytes > most) throw new Refusal(413, `a batch's inputs and outputs may have ${most} bytes at most`);
    const release = this.budget.take(bytes);
    try {
      return respond(request, version, await version.run(batch, cancellation));
    } finally {
      release();
    }
  }

  async #tick(
    request: InferRequest,
    step: SequencePosition,
    newest: ModelVersion,
    cancellation: Cancellation,
  ): Promise<InferResponse> {
    const { sequences, queue } = this;
    const job = inOneGo(() => sequences.tick(step, request.inputs, newest));
    const { version, status, outputs } = await queue.run(job, cancellation);
    return { ...respond(request, version, outputs), parameters: { sequence_status: status } };
  }
}

function respond(request: InferRequest, version: ModelVersion, all: readonly NamedTensor[]): InferResponse {
  const outputs = request.outputs.length === 0 ? all : request.outputs.map(({ name }) => named(all, name, "output"));
  return { model: request.model, version: String(version.number), id: request.id, outputs };
}
