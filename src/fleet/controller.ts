import { setTimeout as sleep } from "node:timers/promises";
import { PretickError } from "../base/errors.ts";
import { validate } from "../base/json-file.ts";
import { unique } from "../base/lists.ts";
import { GATES, type GateOptions, type Package, type Release } from "../edge/internal.ts";
import { Broker, type BrokerOptions } from "./broker.ts";
import { uploadPackage, verifyRelease } from "./releases.ts";
import { advance, begin, type Count, countVotes, end, settle } from "./rollout/advance.ts";
import { isRunning } from "./rollout/expiry.ts";
import { releaseBefore, releaseIn, releaseNamed } from "./rollout/history.ts";
import { after, isUnderWay, type Order, PLAN, type PlanOptions, type Rollout } from "./rollout/order.ts";
import { type CopyOptions, OrderStore, type StoredOrder } from "./rollout/order-store.ts";
import { confirmRollback, POLL_MILLIS, requireFiles, whenRestored } from "./rollout/waiting.ts";
import { Roster } from "./roster.ts";
import { changeKeys, pullKeys, restoreKeys } from "./trust/distribution.ts";
import { type Enrollee, holdersToEnroll } from "./trust/enrollment.ts";
import type { Holder, Keyring } from "./trust/keyring.ts";
import type { Signed, Signer } from "./trust/keys.ts";

export interface ControllerOptions extends BrokerOptions, CopyOptions {
  readonly keyring: Keyring;
  /** Without one, it can only watch. */
  readonly signer?: Signer;
}

export interface RolloutOptions {
  readonly gates?: GateOptions;
  readonly plan?: PlanOptions;
  readonly note?: string;
  /** Once it is aborted, no rollout begins. */
  readonly signal?: AbortSignal;
}

/**
 * Starts and drives rollouts. Each step reads the order, and replaces it only if nobody else has. So it can
 * be restarted at any time, and any number can run.
 */
export class Controller {
  readonly broker: Broker;
  readonly keyring: Keyring;
  readonly roster: Roster;
  readonly orders: OrderStore;
  #signer: Signer | undefined;

  private constructor(broker: Broker, { keyring, signer, ...options }: ControllerOptions) {
    this.broker = broker;
    this.keyring = keyring;
    this.#signer = signer;
    this.roster = new Roster(broker, keyring);
    this.orders = new OrderStore(broker, keyring, options);
  }

  static async connect(options: ControllerOptions): Promise<Controller> {
    const controller = new Controller(await Broker.connect(options.keyring.fleet, options, true), options);
    await restoreKeys(controller.broker, options.keyring).catch(async (error) => {
      await controller.close();
      throw error;
    });
    await controller.orders.restore();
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

  async changeKeys(add: readonly Holder[], remove: readonly string[] = []): Promise<void> {
    // A change that is made before a node has restored a lost one would fork the chain.
    await this.roster.complete();
    const isWhole = (): boolean =>
      this.roster.nodes.every(
        ({ enrolled, present, keys }) => !enrolled || !present || keys <= this.keyring.changes.length,
      );
    await whenRestored(() => restoreKeys(this.broker, this.keyring), isWhole);
    await changeKeys(this.broker, this.keyring, (next) => next.change(this.signer, add, remove));
  }

  /** By default, all nodes that are waiting. That, and a node without a `key`, need a broker on loopback. */
  async enroll(nodes?: readonly Enrollee[]): Promise<Holder[]> {
    const holders = await holdersToEnroll(this.broker, this.roster, nodes);
    await this.changeKeys(holders);
    return holders;
  }

  /** Puts a new key in this one's place, and signs the current orders and their releases again with it. */
  async rotate(next: Signer): Promise<void> {
    const { keyring, signer } = this;
    const name = keyring.requireAuthorized("keys", signer.publicKey);
    // Once the key is replaced, no node can restore an order that it signed.
    await this.roster.complete();
    for (const pipeline of this.pipelines) await this.#readNewest(pipeline);
    const pipelines = await this.orders.pipelines();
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
      const { order, revision } = await this.orders.read(pipeline, former);
      if (!order || !keyring.authorizedName("order", next.publicKey)) continue;
      const stable = order.stable && { ...order.stable, release: again(order.stable.release) };
      const rollout = { ...order.rollout, release: again(order.rollout.release) };
      if (!(await this.#write({ ...order, stable, rollout, earlier: order.earlier.map(again) }, { revision })))
        pipelines.push(pipeline);
    }
  }

  async order(pipeline: string): Promise<Order | undefined> {
    return (await this.orders.read(pipeline)).order;
  }

  /** Signs a package as the pipeline's next release, and sends it into the shadow. Resolves to the rollout's number. */
  async rollOut(built: Package, { gates = {}, plan = {}, note, signal }: RolloutOptions = {}): Promise<number> {
    const { pipeline } = built.release;
    const settings = { gates: validate(GATES, gates, "gates"), plan: validate(PLAN, plan, "plan") };
    for (const kind of ["release", "order"] as const) this.keyring.requireAuthorized(kind, this.signer.publicKey);
    const current = await this.#readNewest(pipeline);
    const members = this.#members(pipeline);
    if (members.length === 0) throw new PretickError(`no enrolled node runs ${pipeline}: see \`pretick fleet status\``);
    const { order } = current;
    if (order && isRunning(order, Date.now()))
      throw new PretickError(
        `a rollout of ${pipeline} is under way: finish it with \`pretick fleet control\`, or abort it`,
      );
    const bases = [order?.stable?.release ?? [], order?.earlier.slice(0, 2) ?? []].flat().map(releaseIn);
    const uploaded = await uploadPackage(this.broker, { ...built, release: { ...built.release, note } }, bases);
    if (signal?.aborted) throw new PretickError("it was stopped before the rollout began");
    const next = this.#begin(order, uploaded, { ...settings, members });
    if (!(await this.#write(next, current))) throw new PretickError(`another rollout of ${pipeline} has just begun`);
    await this.orders.copyFiles(pipeline, built);
    return next.rollout.attempt;
  }

  /**
   * Signs an earlier release again, for all nodes at once. By default that is the stable one during a rollout, and
   * otherwise the one before it. A pipeline's first rollout has nothing before it, and is aborted.
   */
  async rollBack(pipeline: string, id?: string): Promise<Order> {
    const current = await this.#readNewest(pipeline);
    const members = this.#members(pipeline);
    const { order } = current;
    if (!id && order && !order.stable && isUnderWay(order.rollout)) return this.abort(pipeline);
    const chosen = order && (id ? releaseNamed(order, id) : releaseBefore(order));
    if (!chosen)
      throw new PretickError(
        `${pipeline} has no ${id ? `single release that matches ${id}` : "earlier release"} to go back to`,
      );
    const verified = verifyRelease(this.keyring, chosen, pipeline);
    await requireFiles(this.broker, verified);
    const release = { ...verified.release, rollbackTo: verified.id, note: undefined };
    const begun = this.#begin(order, release, { gates: GATES.parse({}), plan: PLAN.parse({}), members });
    const next = settle({ ...begun, rollout: { ...begun.rollout, ran: [] } }, Date.now());
    // If another rollback came first, this one must not go a step further than was meant.
    return (await this.#write(next, current)) ? next : this.rollBack(pipeline, verified.id);
  }

  /** Waits for the nodes to take a rollback. Resolves to those that have not, each with its reason. */
  confirm(order: Order): Promise<string[]> {
    return confirmRollback(this.roster, order);
  }

  /** Sends every node back to its last good release. */
  async abort(pipeline: string): Promise<Order> {
    const current = await this.#readNewest(pipeline);
    if (!current.order || !isUnderWay(current.order.rollout))
      throw new PretickError(`no rollout of ${pipeline} is under way`);
    const next = this.#aborted(current.order);
    return (await this.#write(next, current)) ? next : this.abort(pipeline);
  }

  /** Moves a rollout on, if its gates allow. */
  async step(pipeline: string): Promise<Order | undefined> {
    const current = await this.orders.read(pipeline);
    const { order } = current;
    const reports = this.roster.running(pipeline);
    // An order that some node has seen replaced is a replay. Signing it again would make it valid.
    const isCurrent = order && reports.every(({ serial }) => serial <= order.serial);
    const next =
      isCurrent && this.#signer && this.roster.millisUntilComplete === 0 && advance(order, reports, Date.now());
    return next && (await this.#write(next, current)) ? next : order;
  }

  /** Steps until that rollout is over, through any loss of the broker. `signal` aborts it, and rejects if the broker is away. */
  async finish(
    pipeline: string,
    attempt: number,
    onProgress?: (rollout: Rollout, count: Count) => void,
    signal?: AbortSignal,
  ): Promise<Rollout> {
    for (;;) {
      if (this.broker.connection.isClosed()) throw new PretickError("the connection to the broker is closed");
      void this.orders.restore();
      const order = signal?.aborted
        ? await this.#stop(pipeline, attempt)
        : await this.step(pipeline).catch((error) => (error instanceof PretickError ? null : Promise.reject(error)));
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

  #members(pipeline: string): string[] {
    return this.roster.running(pipeline).flatMap(({ node, present }) => (present ? [node] : []));
  }

  /** An order that followed a lost or stale one would drop the stable release, so nodes get time to restore theirs. */
  async #readNewest(pipeline: string): Promise<StoredOrder> {
    await this.roster.complete();
    const isNewest = ({ order, revision }: StoredOrder): boolean =>
      (!order && revision !== undefined) ||
      this.roster.running(pipeline).every(({ present, serial }) => !present || serial <= (order?.serial ?? 0));
    return whenRestored(() => this.orders.read(pipeline), isNewest);
  }

  #begin(order: Order | undefined, release: Release, settings: Pick<Rollout, "gates" | "plan" | "members">): Order {
    const attempt = after(order?.serial);
    return begin(release.pipeline, order, {
      ...settings,
      attempt,
      release: this.sign("release", { ...release, sequence: attempt }),
      since: Date.now(),
      warmUpMillis: release.formulas?.warmUpMillis,
    });
  }

  /** Aborts that rollout and no other, unless it has ended. */
  async #stop(pipeline: string, attempt: number): Promise<Order | undefined> {
    const current = await this.orders.read(pipeline);
    const { order } = current;
    if (order?.rollout.attempt !== attempt || !isUnderWay(order.rollout)) return order;
    const next = this.#aborted(order);
    return (await this.#write(next, current)) ? next : this.#stop(pipeline, attempt);
  }

  #aborted(order: Order): Order {
    return end(
      order,
      "aborted",
      Date.now(),
      `${this.keyring.authorizedName("order", this.signer.publicKey)} stopped it`,
    );
  }

  #write(order: Order, current: StoredOrder): Promise<boolean> {
    return this.orders.replace(order.pipeline, this.sign("order", { ...order, serial: after(order.serial) }), current);
  }
}
