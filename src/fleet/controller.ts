import { setTimeout as sleep } from "node:timers/promises";
import { PretickError } from "../base/errors.ts";
import { validate } from "../base/json-file.ts";
import { unique } from "../base/lists.ts";
import { GATES, type GateOptions, type Package, type Release } from "../edge/internal.ts";
import { Broker, type BrokerOptions } from "./broker.ts";
import { uploadPackage, verifyRelease } from "./releases.ts";
import { advance, type Count, countVotes, end, settle } from "./rollout/advance.ts";
import { idOf, releaseBefore, releaseIn, releaseNamed } from "./rollout/history.ts";
import {
  after,
  isUnderWay,
  ORDER,
  type Order,
  orderKey,
  PLAN,
  type PlanOptions,
  type Rollout,
} from "./rollout/order.ts";
import { Roster } from "./roster.ts";
import { changeKeys, pullKeys, restoreKeys } from "./trust/distribution.ts";
import type { Holder, Keyring } from "./trust/keyring.ts";
import { SIGNED, type Signed, type Signer } from "./trust/keys.ts";

const POLL_MILLIS = 100;
const ROLLBACK_MILLIS = 60_000;

export interface ControllerOptions extends BrokerOptions {
  readonly keyring: Keyring;
  /** Without one, it can only watch. */
  readonly signer?: Signer;
}

export interface RolloutOptions {
  readonly gates?: GateOptions;
  readonly plan?: PlanOptions;
  readonly note?: string;
}

interface StoredOrder {
  /** Missing if there is none, or its signer is no longer trusted. */
  readonly order?: Order;
  readonly revision?: number;
}

/**
 * Starts and drives rollouts. It remembers nothing: each step reads the order, and replaces it only if nobody else has.
 * So it can be restarted at any time, and any number can run.
 */
export class Controller {
  readonly broker: Broker;
  readonly keyring: Keyring;
  readonly roster: Roster;
  #signer: Signer | undefined;

  private constructor(broker: Broker, { keyring, signer }: ControllerOptions) {
    this.broker = broker;
    this.keyring = keyring;
    this.#signer = signer;
    this.roster = new Roster(broker, keyring);
  }

  static async connect(options: ControllerOptions): Promise<Controller> {
    const controller = new Controller(await Broker.connect(options.keyring.fleet, options, true), options);
    await restoreKeys(controller.broker, options.keyring).catch(async (error) => {
      await controller.close();
      throw error;
    });
    return controller;
  }

  get pipelines(): string[] {
    const enrolled = this.roster.nodes.filter((node) => node.enrolled);
    return unique(enrolled.flatMap(({ pipelines }) => pipelines.map(({ pipeline }) => pipeline))).sort();
  }

  get signer(): Signer {
    if (!this.#signer) throw new PretickError("signing needs a private key, and this controller was given none");
    return this.#signer;
  }

  /** Signs, if this key may. */
  sign(kind: Parameters<Keyring["sign"]>[0], value: unknown): Signed {
    this.keyring.requireAuthorized(kind, this.signer.publicKey);
    return this.keyring.sign(kind, this.signer, value);
  }

  async syncKeys(): Promise<void> {
    await pullKeys(this.broker, this.keyring);
  }

  changeKeys(add: readonly Holder[], remove: readonly string[] = []): Promise<void> {
    return changeKeys(this.broker, this.keyring, (next) => next.change(this.signer, add, remove));
  }

  /**
   * On loopback, a node without a `key` is enrolled under the one that it shows on the broker, and by default all that
   * are waiting are. Elsewhere anybody could show a key under a node's name.
   */
  async enroll(nodes?: readonly { readonly name: string; readonly key?: string }[]): Promise<Holder[]> {
    if (!nodes?.every(({ key }) => key)) {
      if (!this.broker.isOnLoopback)
        throw new PretickError(
          "other machines can reach this broker, so a key shown on it may be anybody's: enroll each node as NAME=KEY, with the key that the node logs as it starts",
        );
      await this.roster.complete();
    }
    const waiting = this.roster.nodes.filter(({ enrolled }) => !enrolled);
    const shownBy = (name: string): string => {
      const [first, second] = waiting.filter(({ node }) => node === name);
      if (first && !second) return first.key;
      throw new PretickError(
        first
          ? `two nodes call themselves ${name}: enroll the right one as ${name}=KEY`
          : `no node named ${name} is waiting`,
      );
    };
    const wanted = nodes ?? waiting.map(({ node }) => ({ name: node, key: undefined }));
    if (wanted.length === 0) throw new PretickError("no node is waiting to be enrolled");
    const holders = wanted.map(({ name, key }): Holder => ({ name, key: key ?? shownBy(name), roles: ["node"] }));
    await this.changeKeys(holders);
    return holders;
  }

  /** Puts a new key in this one's place, and signs the current orders and their releases again with it. */
  async rotate(next: Signer): Promise<void> {
    const { keyring, signer } = this;
    const name = keyring.requireAuthorized("keys", signer.publicKey);
    const pipelines = (await this.broker.keys(orderKey("*"))).map((key) => key.slice(orderKey("").length));
    const former = keyring.copy();
    const successors = keyring.holders
      .filter((holder) => holder.name === name)
      .map((holder) => ({ ...holder, key: next.publicKey }));
    await this.changeKeys(successors, [name]);
    this.#signer = next;
    const again = (signed: Signed): Signed =>
      signed.key === signer.publicKey ? keyring.signAgain("release", next, signed) : signed;
    // Another controller may write meanwhile, and then its pipeline comes round again.
    for (const pipeline of pipelines) {
      const { order, revision } = await this.#readOrder(pipeline, former);
      if (!order || !keyring.authorizedName("order", next.publicKey)) continue;
      const stable = order.stable && { ...order.stable, release: again(order.stable.release) };
      const rollout = { ...order.rollout, release: again(order.rollout.release) };
      if (!(await this.#write({ ...order, stable, rollout, earlier: order.earlier.map(again) }, { revision })))
        pipelines.push(pipeline);
    }
  }

  async order(pipeline: string): Promise<Order | undefined> {
    return (await this.#readOrder(pipeline)).order;
  }

  /** Signs a package as the pipeline's next release, and sends it into the shadow. Resolves to the rollout's number. */
  async rollOut(built: Package, { gates = {}, plan = {}, note }: RolloutOptions = {}): Promise<number> {
    const { pipeline } = built.release;
    const settings = { gates: validate(GATES, gates, "gates"), plan: validate(PLAN, plan, "plan") };
    for (const kind of ["release", "order"] as const) this.keyring.requireAuthorized(kind, this.signer.publicKey);
    const members = await this.#members(pipeline);
    if (members.length === 0) throw new PretickError(`no enrolled node runs ${pipeline}: see \`pretick fleet status\``);
    const current = await this.#readOrder(pipeline);
    const { order } = current;
    if (order && isUnderWay(order.rollout))
      throw new PretickError(
        `a rollout of ${pipeline} is under way: finish it with \`pretick fleet control\`, or abort it`,
      );
    const bases = [order?.stable?.release ?? [], order?.earlier.slice(0, 2) ?? []].flat().map(releaseIn);
    const uploaded = await uploadPackage(this.broker, { ...built, release: { ...built.release, note } }, bases);
    const next = this.#begin(pipeline, order, uploaded, { ...settings, members });
    if (!(await this.#write(next, current))) throw new PretickError(`another rollout of ${pipeline} has just begun`);
    return next.rollout.attempt;
  }

  /**
   * Signs an earlier release again, for all nodes at once. By default that is the stable one during a rollout, and
   * otherwise the one before it. A pipeline's first rollout has nothing before it, and is aborted.
   */
  async rollBack(pipeline: string, id?: string): Promise<Order> {
    const members = await this.#members(pipeline);
    const current = await this.#readOrder(pipeline);
    const { order } = current;
    if (!id && order && !order.stable && isUnderWay(order.rollout)) return this.abort(pipeline);
    const chosen = order && (id ? releaseNamed(order, id) : releaseBefore(order));
    if (!chosen)
      throw new PretickError(
        `${pipeline} has no ${id ? `single release that matches ${id}` : "earlier release"} to go back to`,
      );
    const release = {
      ...verifyRelease(this.keyring, chosen, pipeline).release,
      rollbackTo: idOf(chosen),
      note: undefined,
    };
    const begun = this.#begin(pipeline, order, release, { gates: GATES.parse({}), plan: PLAN.parse({}), members });
    const next = settle({ ...begun, rollout: { ...begun.rollout, ran: [] } }, Date.now());
    // If another rollback came first, this one must not go a step further than was meant.
    return (await this.#write(next, current)) ? next : this.rollBack(pipeline, idOf(chosen));
  }

  /** Waits for the nodes to take a rollback, which has no stages. Resolves to those that have not, each with its reason. */
  async confirm({ pipeline, rollout: { attempt, members } }: Order): Promise<string[]> {
    const deadline = Date.now() + ROLLBACK_MILLIS;
    for (; ; await sleep(POLL_MILLIS)) {
      const reports = this.roster.running(pipeline).filter(({ node }) => members.includes(node));
      const behind = reports
        .map((report) => ({ ...report, progress: report.progress?.attempt === attempt ? report.progress : undefined }))
        .filter(({ progress }) => progress?.phase !== "done" || progress.verdict !== "pass");
      if (Date.now() < deadline && behind.some(({ present, progress }) => present && progress?.phase !== "done"))
        continue;
      return behind.map(({ node, progress }) => `${node}: ${progress?.reason ?? "it has not switched yet"}`);
    }
  }

  /** Sends every node back to its last good release. */
  async abort(pipeline: string): Promise<Order> {
    const current = await this.#readOrder(pipeline);
    const { order } = current;
    if (!order || !isUnderWay(order.rollout)) throw new PretickError(`no rollout of ${pipeline} is under way`);
    const reason = `${this.keyring.authorizedName("order", this.signer.publicKey)} stopped it`;
    const next = end(order, "aborted", Date.now(), reason);
    return (await this.#write(next, current)) ? next : this.abort(pipeline);
  }

  /** Moves a rollout on, if its gates allow. */
  async step(pipeline: string): Promise<Order | undefined> {
    const current = await this.#readOrder(pipeline);
    const { order } = current;
    const reports = this.roster.running(pipeline);
    // An order that some node has seen replaced is a replay. Signing it again would make it valid.
    const isCurrent = order && reports.every(({ serial }) => serial <= order.serial);
    const next =
      isCurrent && this.#signer && this.roster.millisUntilComplete === 0 && advance(order, reports, Date.now());
    return next && (await this.#write(next, current)) ? next : order;
  }

  /** Steps until that rollout is over, through any loss of the broker. */
  async finish(
    pipeline: string,
    attempt: number,
    onProgress?: (rollout: Rollout, count: Count) => void,
  ): Promise<Rollout> {
    for (;;) {
      if (this.broker.connection.isClosed()) throw new PretickError("the connection to the broker is closed");
      const order = await this.step(pipeline).catch((error) =>
        error instanceof PretickError ? null : Promise.reject(error),
      );
      if (order !== null && order?.rollout.attempt !== attempt)
        throw new PretickError("another order has replaced this rollout");
      if (order && !isUnderWay(order.rollout)) return order.rollout;
      if (order) onProgress?.(order.rollout, countVotes(order.rollout, this.roster.running(pipeline)));
      await sleep(POLL_MILLIS);
    }
  }

  close(): Promise<void> {
    return this.broker.close();
  }

  async #members(pipeline: string): Promise<string[]> {
    await this.roster.complete();
    return this.roster.running(pipeline).flatMap(({ node, present }) => (present ? [node] : []));
  }

  #begin(
    pipeline: string,
    order: Order | undefined,
    release: Release,
    settings: Pick<Rollout, "gates" | "plan" | "members">,
  ): Order {
    const attempt = after(order?.serial);
    const signed = this.sign("release", { ...release, sequence: attempt });
    const rollout: Rollout = {
      ...settings,
      attempt,
      release: signed,
      stage: "shadow",
      ran: ["shadow"],
      since: Date.now(),
      warmUpMillis: release.formulas?.warmUpMillis,
      canaries: [],
    };
    return { format: 2, pipeline, serial: attempt, stable: order?.stable, earlier: order?.earlier ?? [], rollout };
  }

  async #readOrder(pipeline: string, keyring = this.keyring): Promise<StoredOrder> {
    const stored = await this.broker.get(orderKey(pipeline), SIGNED);
    if (!stored?.value) return { revision: stored?.revision };
    if (!this.keyring.authorizedName("order", stored.value.key)) await this.syncKeys();
    try {
      const order = keyring.verify("order", stored.value, ORDER).value;
      return { order: order.pipeline === pipeline ? order : undefined, revision: stored.revision };
    } catch (error) {
      if (!(error instanceof PretickError)) throw error;
      return { revision: stored.revision };
    }
  }

  async #write(order: Order, { revision }: StoredOrder): Promise<boolean> {
    const signed = this.sign("order", { ...order, serial: after(order.serial) });
    const written = await this.broker.replace(orderKey(order.pipeline), signed, revision);
    if (written) this.broker.announce();
    return written;
  }
}
