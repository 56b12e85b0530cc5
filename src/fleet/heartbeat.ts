import type { NodeStatus } from "../edge/internal.ts";
import type { Keyring } from "./trust/keyring.ts";
import type { Signed, Signer } from "./trust/keys.ts";

export interface Reporter {
  readonly name: string;
  /** In the order of the pipelines in `status()`. */
  readonly followers: readonly { readonly serial: number }[];
  readonly federates: boolean;
  status(): NodeStatus;
}

/** Writes and signs a node's status reports. */
export class Heartbeat {
  readonly #node: Reporter;
  readonly #keyring: Keyring;
  readonly #signer: Signer;
  #lastTime = 0;

  constructor(node: Reporter, keyring: Keyring, signer: Signer) {
    this.#node = node;
    this.#keyring = keyring;
    this.#signer = signer;
  }

  next(): Signed {
    const { name, federates, followers } = this.#node;
    this.#lastTime = Math.max(this.#lastTime + 1, Date.now());
    const pipelines = this.#node.status().pipelines.map((own, i) => ({ ...own, serial: followers[i].serial }));
    const status = { node: name, pipelines, time: this.#lastTime, keys: this.#keyring.changes.length, federates };
    return this.#keyring.sign("status", this.#signer, status);
  }
}
