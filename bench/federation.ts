// Compares local, federated and pooled training out of sample, and measures what poisoning and privacy cost.
import { Command } from "commander";
import { combinations, range, total } from "../src/base/lists.ts";
import { count } from "../src/cli/arguments.ts";
import { formatCount, table } from "../src/cli/terminal.ts";
import { epsilonAfter, type SettingsInput } from "../src/fleet/federation/core/index.ts";
import { lengthOf } from "../src/fleet/federation/core/noise.ts";
import { MOST_ROWS, TRAINING, type Training } from "../src/fleet/federation/protocol.ts";
import type { Attack, Recipe } from "./federation/methods.ts";
import { imbalanceScore, mean, verdictOn } from "./federation/scoring.ts";
import { loadSites, PERIODS } from "./federation/sites.ts";
import { type Choice, type Result, Study, spread } from "./federation/study.ts";
import { BINANCE, ES, marketOption } from "./recordings.ts";

const { market, seeds, quick } = new Command("npm run bench:federation --")
  .addOption(marketOption)
  .option("--seeds <count>", "runs of each method", count, 12)
  .option("--quick", "one seed, one round and no search: it shows only that the study runs")
  .parse()
  .opts<{ market: string; seeds: number; quick?: true }>();

const tried = <T>(...values: T[]): T[] => (quick ? values.slice(0, 1) : values);
const [ROUNDS, SEEDS] = quick ? [1, 1] : [10, seeds];
const RATES = tried(1e-3, 3e-3, 3e-4, 1e-4, 3e-5);
const PULLS = tried(0.1, 0.01, 1, 10);
const DELTA = 1e-5;

const print = (rows: readonly (readonly string[])[]): void =>
  console.log(`${table(rows, "l".padEnd(rows[0].length, "r"))}\n`);
const overall = (results: readonly Result[]): string => spread(results.map(({ scores }) => mean(scores)));

const recipeOf = (method: Recipe["method"], training: Partial<Training>): Recipe => ({
  method,
  rounds: ROUNDS,
  training: TRAINING.parse({ rows: MOST_ROWS, epochs: 1, ...training }),
});

const grid = (method: Recipe["method"], pulls = [0]): Recipe[] =>
  combinations([RATES, pulls]).map(([learningRate, proximal]) => recipeOf(method, { learningRate, proximal }));

function describe({ training: { learningRate, proximal, layers }, rounds, combining = {} }: Recipe): string {
  const parts = { rounds, rate: learningRate, μ: proximal, layers, clip: combining.clip, noise: combining.noise };
  return Object.entries(parts)
    .flatMap(([name, value]) => (value ? `${name} ${typeof value === "number" ? +value.toPrecision(3) : value}` : []))
    .join(", ");
}

/** What each node is left with when it runs its local model and is offered another. */
function gated({ sites }: Study, local: readonly Result[], offers: readonly Result[]): Result[] {
  return local.map((own, seed) => {
    const offer = offers[seed];
    const kept = sites.map((site, i) => (verdictOn(site, own.models[i], offer.models[i]) === "pass" ? offer : own));
    return { models: kept.map(({ models }, i) => models[i]), scores: kept.map(({ scores }, i) => scores[i]) };
  });
}

/** Offers the models at several moments, because one stretch of ticks gives all seeds nearly the same verdict. */
function reportGate({ sites }: Study, local: readonly Result[], offers: readonly Result[]): void {
  const cases = combinations([range(SEEDS), range(sites.length), tried(...range(8).map((i) => i / 10))]);
  const rows = tried(10, 20, 30).map((minBlocks) => {
    const judged = cases
      .map(([seed, i, start]) => ({
        verdict: verdictOn(sites[i], local[seed].models[i], offers[seed].models[i], { minBlocks, start }),
        gain: offers[seed].scores[i] - local[seed].scores[i],
      }))
      .filter(({ verdict }) => verdict !== "inconclusive");
    const taken = (some: typeof judged): number[] =>
      some.flatMap(({ verdict, gain }) => (verdict === "pass" ? gain : []));
    const counts = [judged.filter(({ gain }) => gain > 0), judged.filter(({ gain }) => gain <= 0)].map(
      (some) => `${taken(some).length} of ${some.length}`,
    );
    const gains = [total(taken(judged)) / judged.length, Math.min(0, ...taken(judged))];
    return [`${minBlocks}`, ...counts, ...gains.map((gain) => gain.toFixed(1))];
  });
  print([["minBlocks", "better ones taken", "worse ones taken", "mean gain", "worst"], ...rows]);
}

async function sideBySide(study: Study) {
  const grids = {
    local: grid("local"),
    FedAvg: grid("federated"),
    FedProx: grid("federated", PULLS),
    pooled: grid("pooled"),
    "FedAvg, defaults": [{ ...recipeOf("federated", {}), training: TRAINING.parse({}) }],
  };
  const [choices, columns] = [{} as Record<string, Choice>, {} as Record<string, Result[]>];
  for (const [name, recipes] of Object.entries(grids)) {
    choices[name] = await study.choose(recipes);
    columns[name] = await study.test(choices[name]);
  }
  columns["FedAvg, gated"] = gated(study, columns.local, columns.FedAvg);
  const chosen = Object.entries(choices).map(([name, one]) => [name, describe(one), one.validation.toFixed(1)]);
  print([["method", "chosen", "validation R²"], ...chosen]);
  const [baseline, results] = [study.sites.map(imbalanceScore), Object.values(columns)];
  print([
    ["test R², %", "imbalance", ...Object.keys(columns)],
    ...study.sites.map(({ name }, i) => [
      name,
      baseline[i].toFixed(1),
      ...results.map((column) => spread(column.map(({ scores }) => scores[i]))),
    ]),
    ["mean", mean(baseline).toFixed(1), ...results.map(overall)],
  ]);
  reportGate(study, columns.local, columns.FedAvg);
  return { fedAvg: choices.FedAvg, local: columns.local };
}

const reversed: Attack = (train, rows) => {
  const { change, weight } = train(rows);
  return { change: change.map((value) => -10 * value), weight };
};

const ATTACKS: Record<string, Attack | undefined> = {
  none: undefined,
  "flipped labels": (train, rows) => train({ ...rows, targets: rows.targets.map((label) => -label) }),
  "change x -10": reversed,
  "and false weight": (train, rows, settings) => ({ ...reversed(train, rows, settings), weight: settings.maxWeight }),
};

async function poisoning(study: Study, recipe: Recipe, local: readonly Result[], clip: number): Promise<void> {
  const maxWeight = Math.max(...study.sites.map(({ training }) => training.targets.length));
  const defences: Record<string, SettingsInput> = {
    mean: {},
    [`clip ${clip}`]: { clip },
    [`clip, maxWeight ${maxWeight}`]: { clip, maxWeight },
    median: { aggregation: "median" },
    trimmed: { aggregation: "trimmed" },
  };
  const header = Object.keys(ATTACKS);
  const [offered, kept] = [[["one in four poisons", ...header]], [["after the gate", ...header]]];
  for (const [name, combining] of Object.entries(defences)) {
    const cells: Result[][] = [];
    for (const attack of Object.values(ATTACKS)) cells.push(await study.test({ ...recipe, combining, attack }));
    offered.push([name, ...cells.map(overall)]);
    kept.push([name, ...cells.map((offers) => overall(gated(study, local, offers)))]);
  }
  print(offered);
  print(kept);
}

/** The least noise, in steps of 1%, that keeps these rounds within a budget. */
function noiseFor(epsilon: number, rounds: number): number {
  let noise = 0.1;
  while (epsilonAfter(rounds, noise, DELTA) > epsilon) noise *= 1.01;
  return noise;
}

async function privacy(study: Study, recipe: Recipe, longest: number): Promise<void> {
  const recipes: Record<string, Recipe> = {
    "32 bits": { ...recipe, combining: { bits: 32 } },
    "8 bits": recipe,
    secure: { ...recipe, combining: { secure: true, clip: 2 * longest } },
  };
  for (const epsilon of tried(8, 1)) {
    const noisy = combinations([tried(1, 4), tried(0.1, 0.01, 0.03, 0.3, 1)]).flatMap(([rounds, clip]) =>
      tried(undefined, ["head"]).map((layers) => ({
        ...recipeOf("federated", { layers }),
        rounds,
        combining: { clip, noise: noiseFor(epsilon, rounds) },
        privacy: { epsilon, delta: DELTA },
      })),
    );
    recipes[`ε ≤ ${epsilon}`] = await study.choose(noisy);
  }
  const rows = [["privacy", "settings", "test R²", "bytes a node and round"]];
  for (const [name, one] of Object.entries(recipes)) {
    const results = await study.test(one);
    rows.push([name, describe(one), overall(results), formatCount(mean(results.map(({ bytes = 0 }) => bytes)))]);
  }
  print(rows);
}

const binance = await loadSites(market, BINANCE);
const all = quick ? binance : [...binance, ...(await loadSites(market, [ES]))];
print([
  ["rows (seconds)", ...PERIODS, "RMS of the test label, bp"],
  ...all.map((site) => [
    site.name,
    ...PERIODS.map((period) => `${formatCount(site[period].targets.length)} (${formatCount(site[period].seconds)})`),
    Math.sqrt(mean(Array.from(site.test.targets, (label) => label ** 2))).toFixed(2),
  ]),
]);

const study = new Study(binance, SEEDS);
const { fedAvg, local } = await sideBySide(study);
const lengths = (await study.changes(fedAvg)).map(lengthOf).sort((a, b) => a - b);
await poisoning(study, fedAvg, local, +lengths[lengths.length >> 1].toPrecision(2));
await privacy(study, fedAvg, lengths[lengths.length - 1]);
if (!quick) await sideBySide(new Study(all, SEEDS));
