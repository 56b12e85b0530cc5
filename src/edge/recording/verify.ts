// Replays a node's recordings, and compares the answers with the digests in its record.
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { PretickError } from "../../base/errors.ts";
import { getOrAdd, range, total, unique } from "../../base/lists.ts";
import { located } from "../../data/place.ts";
import type { RecordingHeader } from "../../market/feeds/node-recording/format.ts";
import { readRecording } from "../../market/feeds/node-recording/lines.ts";
import { loadFeatures } from "../../market/pipeline/load.ts";
import { scorerOf } from "../../market/pipeline/scorer.ts";
import { reading } from "../../runtime/files.ts";
import type { Model } from "../../runtime/model.ts";
import { loadNative } from "../release/native-model.ts";
import { RECORDING_NAME, recordingName } from "./files.ts";
import { KeptReleases } from "./kept-releases.ts";
import { emptyRun, type RecordedRun, readRecordedRuns } from "./recorded-runs.ts";
import { type DifferingStretch, StretchCheck } from "./stretch-check.ts";
import { MissingRelease, type RunReleases, SymbolReplay } from "./symbol-replay.ts";

const UNCLOSED = "the node was killed, or still runs";
/** A killed node loses about a second of its recording, and a stretch is no shorter unless the release changes. */
const MOST_STRETCHES_UNWRITTEN = 5;

/** One pipeline, from a start of the node to its end. All counts are of ticks. */
export interface VerifiedRun {
  readonly pipeline: string;
  readonly run: string;
  readonly equal: number;
  /** Those in stretches that differ. */
  readonly differing: number;
  readonly firstDifference?: DifferingStretch & { readonly symbol?: string };
  /** Those that only one side has, or that could not be replayed. Only the last moments of a node are `expected` to be. */
  readonly uncompared: readonly { readonly ticks: number; readonly reason: string; readonly expected: boolean }[];
}

export interface Verification {
  /** It is `equal` if some ticks were compared, none differed, and all that were not compared are expected. */
  readonly verdict: "equal" | "different" | "incomplete";
  readonly equal: number;
  readonly differing: number;
  readonly uncompared: number;
  readonly runs: readonly VerifiedRun[];
  /** The runs of which the record has digests, and the folder no file. */
  readonly absent: readonly string[];
}

/** `folder` is the one that the node recorded in, or one pipeline's in it. `dir` is the node's own. It runs the kept code. */
export async function verifyRecording(folder: string, dir: string): Promise<Verification> {
  const entries = reading(folder, () => readdirSync(folder, { withFileTypes: true }));
  const folders = [folder, ...entries.filter((entry) => entry.isDirectory()).map(({ name }) => join(folder, name))];
  const found = folders.flatMap((path) => {
    const files = readdirSync(path).filter((name) => RECORDING_NAME.test(name));
    const runOf = (file: string): string => file.replace(RECORDING_NAME, "$1");
    const runs = unique(files.map(runOf)).sort();
    return runs.map((run) => ({ path, run, files: files.filter((file) => runOf(file) === run) }));
  });
  if (found.length === 0) throw new PretickError(`${folder} holds no recording of a node`);
  const record = await readRecordedRuns(dir);
  const scratch = mkdtempSync(join(tmpdir(), "pretick-"));
  const runs: VerifiedRun[] = [];
  try {
    for (const { path, run, files } of found) {
      const recorded = (pipeline: string): RecordedRun | undefined => record.get(pipeline)?.get(run);
      runs.push(await verifyRun(path, run, files, recorded, scratch));
    }
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
  const absent = [...record].flatMap(([pipeline, known]) =>
    [...known]
      .filter(
        ([run, { stretches }]) =>
          stretches.size > 0 && !runs.some((one) => one.pipeline === pipeline && one.run === run),
      )
      .map(([run]) => `${pipeline} ${run}`),
  );
  const [equal, differing] = (["equal", "differing"] as const).map((key) => total(runs.map((run) => run[key])));
  const left = runs.flatMap(({ uncompared }) => uncompared);
  const isComplete = equal > 0 && left.every(({ expected }) => expected);
  const verdict = differing > 0 ? "different" : isComplete ? "equal" : "incomplete";
  return { verdict, equal, differing, uncompared: total(left.map(({ ticks }) => ticks)), runs, absent };
}

async function loadReleases(kept: KeptReleases, scratch: string): Promise<RunReleases> {
  const features = new Map<number, ReturnType<RunReleases["features"]>>();
  for (const number of kept.numbersOf("features")) {
    const source = await kept.featuresOf(number, scratch);
    features.set(number, { loaded: await loadFeatures(source), config: source.config });
  }
  const swaps = new Map(kept.numbersOf("swap").map((number) => [number, kept.modelOf(number)]));
  const models = new Map<string, Model>();
  const missing = (): never => {
    throw new MissingRelease("a release that it needs is not beside the recording");
  };
  return {
    features: (number) => features.get(number) ?? missing(),
    model(swap, width) {
      // Before the first swap, the features run alone.
      const model = swaps.get(swap) ?? (swap === 0 || swaps.has(swap) ? undefined : missing());
      if (!model) return undefined;
      const loaded = getOrAdd(models, model.bundle.hash, () => loadNative(kept.read(model.bundle)).model);
      return { release: model.release, scorer: scorerOf(loaded, model.score, width) };
    },
  };
}

async function verifyRun(
  folder: string,
  run: string,
  files: readonly string[],
  recordedOf: (pipeline: string) => RecordedRun | undefined,
  scratch: string,
): Promise<VerifiedRun> {
  const releases = await loadReleases(new KeptReleases(folder, run), scratch);
  let replays: SymbolReplay[] = [];
  let first: RecordingHeader | undefined;
  let recorded: RecordedRun | undefined;
  const header = (read: RecordingHeader): void => {
    if (!first) {
      first = read;
      recorded = recordedOf(read.pipeline);
      const checkOf = (symbol: number): StretchCheck => new StretchCheck(recorded?.stretches.get(symbol) ?? []);
      replays = range(read.symbols?.length ?? 1).map((symbol) => new SymbolReplay(releases, checkOf(symbol)));
    }
    for (const replay of replays) replay.open(read);
  };
  // Features remember all that came before, so a replay needs each file from the first on.
  let part = 1;
  for (; files.includes(recordingName({ run, part })); part++) {
    const path = join(folder, recordingName({ run, part }));
    await readRecording(path, { header, line: (line) => replays[line.symbol].take(line) }).catch((error: unknown) =>
      Promise.reject(located(error, path)),
    );
  }
  const pipeline = first?.pipeline ?? basename(folder);
  const next = recordingName({ run, part });
  const isMissing = files.length >= part || recorded?.files.includes(next) === true;
  if (!first) {
    const stretches = [...(recordedOf(pipeline)?.stretches.values() ?? [])].flat();
    const ticks = total(stretches.map(([, from, until]) => until - from));
    const uncompared = [{ ticks, reason: `the file ${next} is missing`, expected: false }];
    return { pipeline, run, equal: 0, differing: 0, uncompared };
  }
  const { isClosed, loss } = recorded ?? emptyRun();
  const interrupted = isMissing ? `the file ${next} is missing` : (loss ?? (isClosed ? undefined : UNCLOSED));
  const ending = recorded ? interrupted : "the node's record does not have this run";
  for (const replay of replays) replay.finish(ending);
  return { pipeline, run, ...summarize(replays, first.symbols) };
}

function summarize(
  replays: readonly SymbolReplay[],
  symbols?: readonly string[],
): Omit<VerifiedRun, "pipeline" | "run"> {
  const uncompared = new Map<string, { ticks: number; reason: string; expected: boolean }>();
  const leave = (ticks: number, reason: string, expected = false): void => {
    if (ticks > 0) getOrAdd(uncompared, reason, () => ({ ticks: 0, reason, expected })).ticks += ticks;
  };
  for (const { check, failure, interruption, ticksBeforeLast } of replays) {
    if (failure !== undefined) check.failRest(`the replay fails: ${failure}`);
    else if (interruption === undefined) check.failRest(`the replay ends after ${check.replayed} ticks`);
    const { equal, differing, skipped, replayed, recorded } = check;
    const rest = Math.max(replayed, recorded) - equal - differing - skipped;
    leave(skipped, "the record has no digest of them");
    if (interruption === UNCLOSED && check.stretchesLeft > MOST_STRETCHES_UNWRITTEN)
      leave(rest, "the recording ends long before the record does");
    else if (interruption !== undefined) leave(rest, interruption, interruption === UNCLOSED);
    else if (recorded >= ticksBeforeLast) leave(rest, "the node stopped within their message", true);
    else leave(rest, "the record has no digest of them");
  }
  const differences = replays.flatMap(({ check: { firstDifference } }, i) =>
    firstDifference ? { symbol: symbols?.[i], ...firstDifference } : [],
  );
  const startOf = ({ times }: DifferingStretch): number => (times ? Date.parse(times[0]) : Number.MAX_VALUE);
  return {
    equal: total(replays.map(({ check }) => check.equal)),
    differing: total(replays.map(({ check }) => check.differing)),
    firstDifference: differences.sort((a, b) => startOf(a) - startOf(b)).at(0),
    uncompared: [...uncompared.values()],
  };
}
