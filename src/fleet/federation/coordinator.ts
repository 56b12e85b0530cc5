import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { z } from "zod";
import { PretickError } from "../../base/errors.ts";
import { parseJson, validate } from "../../base/json-file.ts";
import type { InstructionSet } from "../../base/machine.ts";
import { openModelFile } from "../../compiler/source.ts";
import { CHECKS, fileRef, hashOf, importPacker, type Package, type Release } from "../../edge/internal.ts";
import { readParameters, writeParameters } from "../../train/index.ts";
import type { Controller, RolloutOptions } from "../controller.ts";
import { verifyRelease } from "../releases.ts";
import { isRunning } from "../rollout/expiry.ts";
import type { Order } from "../rollout/order.ts";
import { SIGNED, type Signed } from "../trust/keys.ts";
import { type Ask, type RoundResult, runRound, SETTINGS, STEPS } from "./core/index.ts";
import { type RoundRecord, readHistory } from "./history.ts";
import { peerVerifier, REPLY, type Request, TRAINING } from "./protocol.ts";

/** For the steps of secure aggregation that do not train. */
const QUICK_STEP_MILLIS = 5000;
const BUILDING_MILLIS = 120_000;

const FEDERATION = z.strictObject({
  training: TRAINING.prefault({}),
  combining: SETTINGS.prefault({}),
  /** How long the nodes have to train. */
  deadlineMillis: z.number().positive().default(60_000),
  /** The least time from one round's end to the next. */
  pauseMillis: z.number().nonnegative().default(60_000),
  /** Also hold a round this often, whether or not a node asks. */
  everyMillis: z.number().positive().optional(),
});
export type FederationOptions = z.input<typeof FEDERATION> & Omit<RolloutOptions, "note" | "signal">;

/**
 * A model that has learnt a new regime must differ from the old, and may rightly fall silent on the way. What counts is
 * that it forecasts better, on each node.
 */
const GATES = { quality: "squared-error", maxDisagreement: 1, maxRateChange: "any" } as const;

/** Holds federated rounds, and sends each result through the ordinary rollout. */
export class Coordinator {
  readonly #controller: Controller;
  readonly #settings: z.output<typeof FEDERATION>;
  readonly #rollout: RolloutOptions;

  constructor(controller: Controller, { gates, plan, ...settings }: FederationOptions = {}) {
    this.#controller = controller;
    this.#settings = validate(FEDERATION, settings, "federation");
    this.#rollout = { gates: { ...GATES, ...gates, mustBeat: true }, plan };
    for (const kind of ["request", "release"] as const)
      controller.keyring.requireAuthorized(kind, controller.signer.publicKey);
  }

  /** Why a round should begin now, if one should. Rounds go on for as long as the fleet takes their results. */
  async reasonForRound(pipeline: string): Promise<string | undefined> {
    const { pauseMillis, everyMillis = Infinity } = this.#settings;
    const order = await this.#controller.order(pipeline);
    const { rounds } = await readHistory(this.#controller, pipeline);
    const [last] = rounds;
    const idle = Date.now() - Math.max(last?.ended ?? last?.expires ?? 0, order?.rollout.since ?? 0);
    if (!order?.stable || isRunning(order, Date.now()) || idle < pauseMillis) return undefined;
    const drifted = this.#invitees(pipeline).filter(({ wantsRetraining }) => wantsRetraining);
    if (drifted.length > 0)
      return `drift on ${drifted[0].node}${drifted.length > 1 ? ` and ${drifted.length - 1} more` : ""}`;
    if (last?.attempt === order.stable.attempt) return "the last round helped";
    return idle >= everyMillis ? "it is time" : undefined;
  }

  /** Resolves once the round has failed, or its result is in the shadow. `signal` makes it fail before that. */
  async round(
    pipeline: string,
    why = "it was asked for",
    signal: AbortSignal = new AbortController().signal,
  ): Promise<RoundRecord> {
    const controller = this.#controller;
    const order = await controller.order(pipeline);
    const history = await readHistory(controller, pipeline);
    const [last] = history.rounds;
    const base = this.#baseOf(pipeline, order);
    const started = Date.now();
    const steps = this.#settings.combining.secure ? STEPS.length - 1 : 0;
    const expires = started + this.#settings.deadlineMillis + steps * QUICK_STEP_MILLIS + BUILDING_MILLIS;
    const begun: RoundRecord = { number: (last?.number ?? 0) + 1, why, started, expires, included: [], leftOut: [] };
    if ((last && !last.ended && last.expires > started) || !(await history.put(begun)))
      throw new PretickError(`a round for ${pipeline} is under way`);

    const outcome = await this.#hold(pipeline, base, begun, signal).catch((error: unknown) =>
      error instanceof PretickError ? { failure: error.message } : Promise.reject(error),
    );
    const record = { ...begun, ...outcome, ended: Date.now() };
    await (await readHistory(controller, pipeline)).put(record);
    return record;
  }

  #invitees(pipeline: string) {
    return this.#controller.roster.running(pipeline).filter(({ federates, present }) => federates && present);
  }

  #baseOf(pipeline: string, order: Order | undefined): Signed {
    if (!order?.stable)
      throw new PretickError(`a round needs a released model to start from: roll out a model of ${pipeline} first`);
    if (isRunning(order, Date.now())) throw new PretickError(`a rollout of ${pipeline} is under way`);
    return order.stable.release;
  }

  async #hold(
    pipeline: string,
    base: Signed,
    { number, expires }: RoundRecord,
    signal: AbortSignal,
  ): Promise<Partial<RoundRecord>> {
    const { broker, keyring, roster } = this.#controller;
    const { training, combining } = this.#settings;
    const { id, release } = verifyRelease(keyring, base, pipeline);
    if (!release.source) throw new PretickError("only a release of one ONNX file can be trained");
    const onnx = await broker.download(release.source);
    const selection = { layers: training.layers };
    const start = readParameters(onnx, selection);
    // No node has more rows than were asked for, so none may claim to.
    const settings = { ...combining, maxWeight: Math.min(combining.maxWeight, training.rows) };
    const round = { id: `${randomUUID()} ${id}`, settings, size: start.length };
    await roster.complete();
    const nodes = this.#invitees(pipeline).map(({ node }) => node);
    const ask = this.#asker({ pipeline, base, training, round, expires });
    const result: RoundResult | undefined = await Promise.race([
      runRound(round, nodes, ask, peerVerifier(keyring)),
      signal.aborted ? undefined : once(signal, "abort").then(() => undefined),
    ]);
    if (!result) return { failure: "it was stopped" };
    const leftOut = result.leftOut.map(({ node, reason }) => ({ node, reason }));
    if (!result.ok) return { leftOut, failure: result.reason };

    const trained = writeParameters(
      onnx,
      start.map((value, i) => value + result.change[i]),
      selection,
    );
    const note = `federated round ${number}, of ${result.included.length} nodes`;
    const attempt = await this.#controller.rollOut(await this.#rebuild(release, trained), {
      ...this.#rollout,
      note,
      signal,
    });
    const signed = (await this.#controller.order(pipeline))?.rollout.release;
    return { included: [...result.included], leftOut, attempt, release: signed && hashOf(signed.text) };
  }

  #asker(common: Omit<Request, "node" | "step" | "request">): Ask {
    const { broker, keyring } = this.#controller;
    return async (step, requests) => {
      const timeout = step === "update" ? this.#settings.deadlineMillis : QUICK_STEP_MILLIS;
      const replies = new Map<string, unknown>();
      const askOne = async ([node, request]: [string, unknown]): Promise<void> => {
        const signed = this.#controller.sign("request", { ...common, node, step, request });
        const message = await broker.connection.request(broker.subject("rounds", node), JSON.stringify(signed), {
          timeout,
        });
        const { by, value } = keyring.verify("reply", parseJson(SIGNED, message.string(), "a reply"), REPLY);
        if (by === node && value.id === common.round.id && value.step === step) replies.set(node, value.reply);
      };
      // A node that gives no valid reply in time is silent, whatever the cause.
      await Promise.allSettled([...requests].map(askOne));
      return replies;
    };
  }

  /** Builds as the base release was built, with its test rows. The market has changed, so nodes calibrate drift again. */
  async #rebuild(base: Release, onnx: Uint8Array): Promise<Package> {
    const { pipeline, features, formulas, score, onSwap } = base;
    const { options = {}, targets = [] } = base.source ?? {};
    const { buildBundle, packBundle } = await importPacker();
    const { bundle } = await buildBundle(openModelFile(onnx), options, targets as InstructionSet[]);
    const { rows } = parseJson(
      CHECKS,
      Buffer.from(await this.#controller.broker.download(base.checks)).toString(),
      "checks",
    );
    const source = { ...fileRef(onnx), options, targets };
    return {
      ...packBundle(bundle, { pipeline, features, formulas, score, onSwap, source }, { rows }),
      source: onnx,
    };
  }
}
