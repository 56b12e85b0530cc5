import { existsSync } from "node:fs";
import { join } from "node:path";
import { PretickError } from "../base/errors.ts";
import { roundUp } from "../base/lists.ts";
import { type EdgeNode, isSigned, type Supervisor } from "../edge/internal.ts";
import type { BrokerOptions } from "./broker.ts";
import { type FederationPolicy, Learner } from "./federation/learner.ts";
import { type Follower, Member, type Site } from "./member.ts";
import type { Vote } from "./quorum.ts";
import { BrokerSink } from "./signal-sink.ts";
import { Keyring } from "./trust/keyring.ts";
import { Signer } from "./trust/keys.ts";

export interface JoinOptions extends BrokerOptions {
  /** The fleet's keyring file. */
  readonly trust: string;
  /** Publish each signal, on `pretick.FLEET.signals.PIPELINE.NODE`. */
  readonly publish?: boolean;
  /** Publish a signed score every so many milliseconds, for `followQuorum`. */
  readonly vote?: number;
  /** Take part in federated rounds, on these terms. */
  readonly federate?: FederationPolicy;
}

/** The file that was given, and the changes that the node has seen since. */
function newestKeyring(trust: string, kept: string): Keyring {
  const given = Keyring.read(trust);
  const own = existsSync(kept) ? Keyring.read(kept) : given;
  if (own.id !== given.id)
    throw new PretickError(`${kept} and ${trust} belong to different fleets: to move the node, give it a new folder`);
  return own.changes.length > given.changes.length ? own : given;
}

function followerOf({ source, store, updater }: Supervisor): Follower {
  return {
    pipeline: source.name,
    folder: store.folder,
    get serial() {
      return store.state.serial;
    },
    take(serial, desired) {
      // On a full disk, nothing new goes live either.
      if (serial > store.state.serial) store.update({ serial }).catch(() => {});
      updater.reconciler.desired = desired;
    },
  };
}

/** Votes at each multiple of `every` milliseconds, while the last tick is ready and not stale. */
function keepVoting({ source, runner }: Supervisor, every: number, cast: (vote: Vote) => void): () => void {
  let timer: NodeJS.Timeout;
  let last = { score: Number.NaN, isReleased: false };
  let [ticks, ticksAtLastVote, lastMoved] = [0, 0, 0];
  runner.on("tick", ({ score }, version) => {
    ticks++;
    last = { score, isReleased: version !== undefined && isSigned(version) };
  });
  const voteAt = (time: number): void => {
    if (ticks > ticksAtLastVote) [ticksAtLastVote, lastMoved] = [ticks, time];
    const { score, isReleased } = last;
    if (isReleased && Number.isFinite(score) && time - lastMoved <= source.config.staleAfter / 1e6)
      cast({ pipeline: source.name, every, time, score });
    schedule(time);
  };
  const schedule = (last: number): void => {
    // It follows a clock that is set back, and a timer that fires early does not vote twice.
    const due = roundUp(Date.now(), every);
    const next = due === last ? due + every : due;
    timer = setTimeout(voteAt, next - Date.now(), next);
  };
  schedule(0);
  return () => clearTimeout(timer);
}

/**
 * Puts a node under a fleet's orders, and withdraws its own models. It returns at once: the node runs whether or not
 * the broker is there.
 */
export function joinFleet(node: EdgeNode, options: JoinOptions): { readonly key: string; close(): Promise<void> } {
  const { name, log, supervisors } = node;
  const { vote: every } = options;
  if (every !== undefined && !(Number.isInteger(every) && every > 0))
    throw new PretickError("the interval between votes must be a whole number of milliseconds, above 0");
  if (every !== undefined && supervisors.some(({ source }) => source.config.symbols))
    throw new PretickError("a vote is one score for a pipeline, so one with `symbols` cannot vote");
  const [keyringPath, keyPath] = ["keyring.json", "node.key"].map((file) => join(node.dir, file));
  const keyring = newestKeyring(options.trust, keyringPath);
  const signer = existsSync(keyPath) ? Signer.read(keyPath) : Signer.create(keyPath);
  const keysChanged = (): void =>
    void keyring
      .save(keyringPath)
      .catch(({ message }: Error) => log.error({ reason: message }, "cannot keep the keys"));
  if (!existsSync(keyringPath)) keysChanged();

  const learner = options.federate && new Learner(node, keyring, signer, options.federate);
  const signals = options.publish ? new BrokerSink(name) : undefined;
  const site: Site = {
    name,
    log,
    followers: supervisors.map(followerOf),
    federates: learner !== undefined,
    connected(broker) {
      void signals?.follow(broker);
      learner?.listen(broker);
    },
    status: () => node.status(),
    keysChanged,
  };
  const member = new Member(site, keyring, signer, options);
  node.requireSigned();
  node.on("progress", () => member.report());
  const stopPublishing = signals && node.outputs.add(signals);
  const cast = (vote: Vote): void =>
    member.broker?.publish(["votes", vote.pipeline, name], keyring.sign("vote", signer, vote));
  const stops = every ? supervisors.map((supervisor) => keepVoting(supervisor, every, cast)) : [];
  return {
    key: signer.publicKey,
    async close() {
      for (const stop of stops) stop();
      learner?.close();
      await stopPublishing?.();
      return member.close();
    },
  };
}
