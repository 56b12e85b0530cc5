// Local, pooled and federated training, all in rounds of the same steps.
import { generateKeyPairSync, sign, verify } from "node:crypto";
import { defined } from "../../src/base/errors.ts";
import { getOrAdd, range } from "../../src/base/lists.ts";
import {
  type Ask,
  checkSettings,
  Participant,
  PrivacyAccountant,
  type PrivacyBudget,
  runRound,
  type Settings,
  type SettingsInput,
  type Update,
  type Verify,
} from "../../src/fleet/federation/core/index.ts";
import { trainLocally } from "../../src/fleet/federation/local-training.ts";
import type { Training } from "../../src/fleet/federation/protocol.ts";
import { createModel, createTrainer, type Rows, type Trainer } from "../../src/train/index.ts";
import { FEATURES, latest, pooled, type Site } from "./sites.ts";

export interface Model {
  readonly trainer: Trainer;
  readonly parameters: Float32Array;
}

/** What a poisoning node sends, given the honest way to train. */
export type Attack = (train: (rows: Rows) => Update, rows: Rows, settings: Settings) => Update;

export interface Recipe {
  readonly method: "local" | "pooled" | "federated";
  readonly training: Training;
  readonly rounds: number;
  readonly combining?: SettingsInput;
  readonly privacy?: PrivacyBudget;
  /** The seed decides which node makes it. */
  readonly attack?: Attack;
}

export interface Outcome {
  /** One for each site. */
  readonly models: readonly Model[];
  /** In the last round: what a node sent, as JSON, and the changes before any clipping. */
  readonly bytes?: number;
  readonly changes?: readonly Float32Array[];
}

const untrained = new Map<string, Promise<Model & { readonly rows: Rows }>>();

/** A new MLP that is standardized by the training rows of these sites, and those rows. */
function startFor(sites: readonly Site[], seed: number, { layers }: Training) {
  return getOrAdd(untrained, JSON.stringify([sites.map(({ name }) => name), seed, layers]), async () => {
    const rows = pooled(sites);
    const onnx = createModel(rows, { architecture: "mlp", features: [...FEATURES], seed });
    const trainer = await createTrainer(onnx, { layers });
    return { trainer, parameters: trainer.getParameters(), rows };
  });
}

const moved = ({ trainer, parameters }: Model, { change }: Update): Model => ({
  trainer,
  parameters: parameters.map((value, i) => value + change[i]),
});

const shuffleOf = (seed: number, round: number): number => 1000 * seed + round;

/** Each group of sites trains one model on all its rows. */
async function* inGroups(groups: readonly (readonly Site[])[], { training, rounds }: Recipe, seed: number) {
  const starts = await Promise.all(groups.map((sites) => startFor(sites, seed, training)));
  let models: readonly Model[] = starts;
  for (const round of range(rounds)) {
    models = models.map((model, i) =>
      moved(model, trainLocally(model.trainer, model.parameters, starts[i].rows, training, shuffleOf(seed, round))),
    );
    yield { models: groups.flatMap((sites, i) => sites.map(() => models[i])) };
  }
}

const keys = new Map<string, ReturnType<typeof newKeys>>();
const newKeys = () => generateKeyPairSync("ed25519");
const isSignedBy: Verify = (node, message, signature) =>
  verify(null, message, getOrAdd(keys, node, newKeys).publicKey, signature);

async function* federated(sites: readonly Site[], recipe: Recipe, seed: number): AsyncGenerator<Outcome> {
  const { training, privacy, attack } = recipe;
  const settings = checkSettings(recipe.combining ?? {});
  const accountants = sites.map(() => privacy && new PrivacyAccountant(privacy, { spent: 0, save: () => {} }));
  let model: Model = await startFor(sites, seed, training);
  for (const number of range(recipe.rounds)) {
    const round = { id: `${number}`, settings, size: model.parameters.length };
    const changes: Float32Array[] = [];
    const honestly = (rows: Rows): Update =>
      trainLocally(model.trainer, model.parameters, rows, training, shuffleOf(seed, number));
    const nodes = new Map(
      sites.map(({ name, training: all }, i) => {
        const train = async (): Promise<Update> => {
          const rows = latest(all, training.rows);
          const update = attack && i === seed % sites.length ? attack(honestly, rows, settings) : honestly(rows);
          changes.push(update.change);
          return update;
        };
        const signed = (message: Uint8Array) => sign(null, message, getOrAdd(keys, name, newKeys).privateKey);
        const options = { name, train, accountant: accountants[i], sign: signed, verify: isSignedBy };
        return [name, new Participant(round, options)];
      }),
    );
    let bytes = 0;
    const ask: Ask = async (step, requests) => {
      const replies = new Map<string, unknown>();
      for (const [name, request] of requests) replies.set(name, await defined(nodes.get(name)).answer(step, request));
      for (const reply of replies.values()) bytes += JSON.stringify(reply).length / sites.length;
      return replies;
    };
    const result = await runRound(round, [...nodes.keys()], ask, isSignedBy);
    if (!result.ok || result.leftOut.length > 0)
      throw new Error(`a round lost nodes: ${JSON.stringify(result.leftOut)}`);
    model = moved(model, result);
    yield { models: sites.map(() => model), bytes, changes };
  }
}

/** The outcome after each round. */
export async function follow(recipe: Recipe, sites: readonly Site[], seed: number): Promise<Outcome[]> {
  const groups = recipe.method === "local" ? sites.map((site) => [site]) : [sites];
  const rounds = recipe.method === "federated" ? federated(sites, recipe, seed) : inGroups(groups, recipe, seed);
  const outcomes: Outcome[] = [];
  for await (const outcome of rounds) outcomes.push(outcome);
  return outcomes;
}
