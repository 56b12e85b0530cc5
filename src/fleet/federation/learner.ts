import { existsSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { PretickError } from "../../base/errors.ts";
import { readJson } from "../../base/json-file.ts";
import { sibling } from "../../base/sibling.ts";
import { type EdgeNode, horizonOf } from "../../edge/internal.ts";
import { writeDurably } from "../../service/durable-file.ts";
import { Subprocess } from "../../service/subprocess.ts";
import type { Broker } from "../broker.ts";
import { verifyRelease } from "../releases.ts";
import type { Keyring } from "../trust/keyring.ts";
import { SIGNED, type Signer } from "../trust/keys.ts";
import { type Ledger, Participant, PrivacyAccountant, type PrivacyBudget, type Update } from "./core/index.ts";
import { LEAST_ROWS, MOST_ROWS, peerVerifier, REQUEST, type Request } from "./protocol.ts";
import { RecentRows } from "./recent-rows.ts";
import type { TrainingProcess } from "./training-process.ts";

/** The lowest priority: it trains only while no tick wants the core. */
const NICENESS = 19;
const LEDGER = z.object({ format: z.literal(1), spent: z.number().nonnegative() });

/** What a node demands of a round. The coordinator cannot change it. */
export interface FederationPolicy {
  readonly privacy?: PrivacyBudget;
  /** Take part only under secure aggregation. */
  readonly secureOnly?: boolean;
}

const ledgerIn = (path: string): Ledger => ({
  spent: existsSync(path) ? readJson(LEDGER, path).spent : 0,
  save: (spent) => writeDurably(path, JSON.stringify({ format: 1, spent })),
});

/** A node's part in federated rounds: it trains on its own rows, and sends only the change of weights. */
export class Learner {
  readonly #node: EdgeNode;
  readonly #keyring: Keyring;
  readonly #signer: Signer;
  readonly #secureOnly: boolean;
  readonly #accountant: PrivacyAccountant | undefined;
  /** For each pipeline, the rows of its first symbol, and the id of the features that made them. */
  readonly #rows = new Map<string, { readonly features: string; readonly rows: RecentRows }>();
  /** Each is kept until its requests have expired, so that one that is replayed gets the old reply. */
  readonly #rounds = new Map<string, { readonly participant: Participant; expires: number }>();
  readonly #training = new Map<string, Subprocess<TrainingProcess>>();

  constructor(node: EdgeNode, keyring: Keyring, signer: Signer, { privacy, secureOnly = false }: FederationPolicy) {
    this.#node = node;
    this.#keyring = keyring;
    this.#signer = signer;
    this.#secureOnly = secureOnly;
    this.#accountant = privacy && new PrivacyAccountant(privacy, ledgerIn(join(node.dir, "privacy.json")));
    for (const { source, runner } of node.supervisors)
      runner.on("tick", (tick, version, { id: features }) => {
        if (tick.symbol !== 0) return;
        if (this.#rows.get(source.name)?.features !== features) {
          const rows = new RecentRows(tick.row.length, horizonOf(version?.config ?? source.config), MOST_ROWS);
          this.#rows.set(source.name, { features, rows });
        }
        this.#rows.get(source.name)?.rows.add(tick);
      });
  }

  listen(broker: Broker): void {
    const { name, log } = this.#node;
    broker.subscribe(["rounds", name], SIGNED, (signed, message) => {
      const request = this.#keyring.verify("request", signed, REQUEST).value;
      if (request.node !== name || request.expires < Date.now()) return;
      const respond = (reply: unknown): boolean =>
        message.respond(
          JSON.stringify(
            this.#keyring.sign("reply", this.#signer, { id: request.round.id, step: request.step, reply }),
          ),
        );
      this.#participantIn(request, broker)
        .answer(request.step, request.request)
        .then(respond)
        .catch((error: Error) => respond({ refused: `it could not reply: ${error.message}` }))
        .catch((error) => log.warn({ err: error }, "a federated round failed"));
    });
  }

  close(): void {
    for (const process of this.#training.values()) process.close();
  }

  #participantIn(request: Request, broker: Broker): Participant {
    const { round, expires } = request;
    for (const [id, known] of this.#rounds) if (known.expires < Date.now() && id !== round.id) this.#rounds.delete(id);
    const known = this.#rounds.get(round.id) ?? {
      expires,
      participant: new Participant(round, {
        name: this.#node.name,
        train: () => this.#train(request, broker),
        accountant: this.#accountant,
        sign: (message) =>
          Buffer.from(
            this.#keyring.sign("secret", this.#signer, Buffer.from(message).toString("base64")).signature,
            "base64url",
          ),
        verify: peerVerifier(this.#keyring),
      }),
    };
    this.#rounds.set(round.id, { ...known, expires: Math.max(expires, known.expires) });
    return known.participant;
  }

  async #train({ pipeline, base, round, training, expires }: Request, broker: Broker): Promise<Update> {
    const { supervisors, record } = this.#node;
    const supervisor = supervisors.find(({ source }) => source.name === pipeline);
    const { id, release } = verifyRelease(this.#keyring, base, pipeline);
    if (!supervisor || !release.source || !round.id.endsWith(id))
      throw new PretickError("the round's release is not an ONNX model of a pipeline that this node trains");
    if (this.#secureOnly && !round.settings.secure)
      throw new PretickError("it takes part only under secure aggregation");
    const kept = this.#rows.get(pipeline);
    const rows = kept?.features === supervisor.featureSets.idOf(release) ? kept.rows : undefined;
    if (!rows || rows.length < LEAST_ROWS)
      throw new PretickError(`it has only ${rows?.length ?? 0} labelled rows, and training needs ${LEAST_ROWS}`);
    const onnx = await broker.download(release.source);

    this.#training.get(pipeline)?.close();
    const process = new Subprocess<TrainingProcess>(sibling("./training-process", import.meta.url), NICENESS);
    this.#training.set(pipeline, process);
    const seconds = Math.max(1, Math.ceil((expires - Date.now()) / 1000));
    const update = await process
      .call(seconds, "trainRelease", onnx, release, rows.last(training.rows), training, round.id)
      .finally(() => process.close());
    record.add(pipeline, "trained", { round: round.id, samples: update.weight, settings: round.settings });
    return update;
  }
}
