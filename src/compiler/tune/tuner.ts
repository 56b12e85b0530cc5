// Finds the layouts and schedules with which a model is fastest here, by timing whole builds of it.
import { defined, PretickError } from "../../base/errors.ts";
import { range, total } from "../../base/lists.ts";
import type { Chooser, DecisionKind } from "../../kernels/chooser.ts";
import type { Artifact } from "../../runtime/bundle.ts";
import { hostCpuName } from "../../runtime/host.ts";
import type { KernelReport, Tuning } from "../../runtime/manifest.ts";
import { startModel } from "../../runtime/start.ts";
import { median } from "../../timing/latency.ts";
import type { BuildOptions } from "../options.ts";
import { Contest } from "./contest.ts";
import { type ChoiceSite, type Choices, Decisions, nameOf } from "./decisions.ts";
import { alternate, type Burst, type BurstPair, ratioOf, ratiosOf, Workload } from "./workload.ts";

/** A site matters from this share of a run, of a tick, or of the work between ticks. */
const LEAST_SHARE: Record<DecisionKind, number> = { layout: 0.04, schedule: 0.01 };
/** Of the time. Layouts are tried one at a time, so they get less. */
const FOR_LAYOUTS = 0.3;
/** A layout whose estimate is this many times the usual one's is not tried. */
const MOST_LAYOUT_ESTIMATE = 1.4;
/** Where the system puts a build's memory changes its speed by a few percent, so a winner must win on each of these loads. */
const LOADS = 3;
/** The ratios of time that count as faster, and as no slower. */
const RATIO = { faster: 0.985, noSlower: 1.005 };

export interface TunerSetting extends Pick<BuildOptions, "pin" | "onProgress"> {
  readonly seconds: number;
  /** `counted` are the reports of a profiling build's counters, in order. */
  build(chooser: Chooser, profile: boolean): Promise<{ artifact: Artifact; counted?: readonly KernelReport[] }>;
}

interface Candidate {
  readonly choices: Choices;
  readonly artifact: Artifact;
  /** With the counters of each, if it is a profiling build. */
  readonly sites: ReadonlyMap<string, ChoiceSite & { readonly counters: readonly number[] }>;
}

export class Tuner {
  readonly #setting: TunerSetting;
  readonly #start = performance.now();
  #trials = 0;

  constructor(setting: TunerSetting) {
    this.#setting = setting;
  }

  async run(): Promise<Tuning> {
    this.#report("timing the usual code");
    const usual = await this.#build({});
    const lastCheckSeconds = 2 * this.#seconds + 1;
    const laidOut = await this.#tuneLayouts(usual, FOR_LAYOUTS * this.#setting.seconds);
    const scheduled = await this.#tuneSchedules(laidOut.choices, this.#setting.seconds - lastCheckSeconds);
    this.#report("checking the winner");
    const winner = await this.#build(scheduled);
    const { isFaster, times } = await this.#compare(usual, winner);
    this.#setting.onProgress?.({ done: 1, doing: "tuned" });
    const wins = isFaster && Object.keys(winner.choices).length > 0;
    return {
      format: 1,
      cpu: hostCpuName(),
      choices: wins ? winner.choices : {},
      trials: this.#trials,
      times: wins ? times : times.map((time) => ({ ...time, microsAfter: time.microsBefore })),
    };
  }

  get #seconds(): number {
    return (performance.now() - this.#start) / 1000;
  }

  /** A layout changes the kernels after it too, so each is judged by the time of the whole model. */
  async #tuneLayouts(usual: Candidate, until: number): Promise<Candidate> {
    const sites = await this.#sitesThatMatter(await this.#build({}, true), "layout");
    const untried = sites.flatMap(({ id, alternatives, share }) => {
      const [first, ...others] = alternatives();
      const near = others.map((one) => ({ id, one, share, estimate: one.cycles() / first.cycles() }));
      return near.filter(({ estimate }) => estimate <= MOST_LAYOUT_ESTIMATE);
    });
    let best = usual;
    const promise = ({ share, estimate }: (typeof untried)[number]): number =>
      share * (MOST_LAYOUT_ESTIMATE - estimate);
    for (const { id, one } of untried.sort((a, b) => promise(b) - promise(a))) {
      if (this.#seconds > until) break;
      // An earlier winner may have changed what this site is given.
      if (!best.sites.has(id)) continue;
      this.#report("trying layouts");
      const trial = await this.#build({ ...best.choices, [id]: nameOf(one) });
      if ((await this.#compare(best, trial)).isFaster) best = trial;
    }
    return best;
  }

  /** Each build tries another schedule at every site that matters, and its counters time them all at once. */
  async #tuneSchedules(layouts: Choices, until: number): Promise<Choices> {
    const reference = await this.#build(layouts, true);
    const sites = await this.#sitesThatMatter(reference, "schedule");
    const contests = sites.map(({ id, alternatives }) => ({ id, contest: new Contest(alternatives()) }));
    for (let last = 0; this.#seconds + last < until; ) {
      const began = this.#seconds;
      const entries = contests.map(({ id, contest }) => ({ id, contest, one: contest.next() }));
      const open = entries.filter(({ one }) => one).length;
      if (open === 0) break;
      this.#report(`trying schedules for ${open} of ${contests.length} kernels`);
      const names = entries.map(({ id, contest, one }) => [id, nameOf(one ?? contest.winner)]);
      const trial = await this.#build({ ...layouts, ...Object.fromEntries(names) }, true);
      const { pairs } = await this.#time(reference, trial);
      for (const { id, contest, one } of entries) {
        const counters = [reference, trial].map((candidate) => defined(candidate.sites.get(id)).counters);
        const ratio = ratioOf(pairs, ({ ticks }, side) => total(counters[side].map((i) => ticks[i])));
        if (one) contest.record(one, ratio);
      }
      last = this.#seconds - began;
    }
    const won = contests.filter(({ contest }) => contest.winner !== contest.usual);
    return { ...layouts, ...Object.fromEntries(won.map(({ id, contest }) => [id, nameOf(contest.winner)])) };
  }

  async #sitesThatMatter(profiled: Candidate, kind: DecisionKind): Promise<(ChoiceSite & { share: number })[]> {
    const { pairs } = await this.#time(profiled, profiled);
    const ticks = pairs[0][0].ticks.map((_, i) => median(pairs.map(([burst]) => burst.ticks[i])));
    const isOnTick = (i: number): boolean => profiled.artifact.manifest.stream?.report.kernels[i].phase === "tick";
    const shareIn = (counters: readonly number[], phase: (i: number) => boolean): number =>
      total(counters.filter(phase).map((i) => ticks[i])) / total(ticks.filter((_, i) => phase(i))) || 0;
    return [...profiled.sites.values()]
      .map((site) => ({
        ...site,
        share: Math.max(
          shareIn(site.counters, isOnTick),
          shareIn(site.counters, () => true),
        ),
      }))
      .filter((site) => site.kind === kind && site.share >= LEAST_SHARE[kind]);
  }

  async #compare(reference: Candidate, trial: Candidate): Promise<Pick<Tuning, "times"> & { isFaster: boolean }> {
    const all: BurstPair[] = [];
    let [isFaster, measures]: [boolean, readonly string[]] = [true, []];
    for (let load = 0; isFaster && load < LOADS; load++) {
      const timed = await this.#time(reference, trial);
      const ratios = ratiosOf(timed.pairs);
      isFaster = Math.min(...ratios) < RATIO.faster && Math.max(...ratios) < RATIO.noSlower;
      all.push(...timed.pairs);
      measures = timed.measures;
    }
    const times = measures.map((of, i) => {
      const [microsBefore, microsAfter] = range(2).map((side) =>
        median(all.map((pair): Burst => pair[side]).map(({ micros }) => micros[i])),
      );
      return { of, microsBefore, microsAfter };
    });
    return { isFaster, times };
  }

  async #time(...candidates: [Candidate, Candidate]): Promise<{ pairs: BurstPair[]; measures: readonly string[] }> {
    const models = await Promise.all(candidates.map(({ artifact }) => startModel(artifact, this.#setting.pin)));
    try {
      const [reference, trial] = models.map((model) => new Workload(model));
      return { pairs: alternate(reference, trial), measures: reference.measures };
    } catch (cause) {
      if (!(cause instanceof PretickError)) throw cause;
      throw new PretickError(`tuning runs the model on random inputs, and it refuses those: ${cause.message}`, {
        cause,
      });
    } finally {
      for (const model of models) model.dispose();
    }
  }

  async #build(choices: Choices, profile = false): Promise<Candidate> {
    const decisions = new Decisions(choices);
    const { artifact, counted = [] } = await this.#setting.build(decisions, profile);
    this.#trials++;
    // A stream's counters follow the session's.
    const own = counted.slice(artifact.manifest.stream ? artifact.manifest.report.kernels.length : 0);
    const counterOf = new Map(own.map((report, i) => [report, i]));
    const sites = decisions.sites.map((site) => ({
      ...site,
      counters: site.reports.flatMap((report) => counterOf.get(report) ?? []),
    }));
    const followed = Object.fromEntries([...decisions.followed].map((id) => [id, choices[id]]));
    return { choices: followed, artifact, sites: new Map(sites.map((site) => [site.id, site])) };
  }

  #report(doing: string): void {
    const done = Math.min(0.99, this.#seconds / this.#setting.seconds);
    this.#setting.onProgress?.({ done, doing: `${doing}, ${this.#trials} builds so far` });
  }
}
