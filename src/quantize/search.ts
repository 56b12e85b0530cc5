import { leastBy, total, unique } from "../base/lists.ts";
import type { Machine } from "../base/machine.ts";
import type { ModelGraph } from "../graph/node.ts";
import { countFlops } from "../graph/work.ts";
import { runPasses } from "../passes/order.ts";
import { countWeights } from "../passes/precision/layers.ts";
import { prune } from "../passes/precision/prune.ts";
import { levelHolding, type Model } from "../runtime/model.ts";
import { type Effect, plansAround } from "./plans.ts";
import { FORMATS, type Forced, type Format, REDUCED } from "./precisions.ts";
import type { LayerReport, LayerState, Measured, QuantizeReport } from "./report.ts";
import { pruningOf } from "./statistics.ts";
import { costOf, type Trials } from "./trials.ts";
import { type Build, CalibratedGraph, type FormatPlan } from "./variants.ts";

/** A variant must be measured this much faster to count as faster. */
const MIN_GAIN = 1.03;
/** Errors add as squares, so pruning that takes this share of the budget leaves the formats 94% of it. */
const PRUNING_SHARE = 1 / 3;
/** How much of a layer's own variation to try dropping, in multiples of pruning's budget. */
const PRUNING_STRENGTHS = [0.1, 0.5, 2, 6];

export interface SearchSettings {
  readonly machine: Machine;
  readonly maxError: number;
  readonly precision?: Forced;
  readonly prune: boolean;
  readonly measureLayers: boolean;
  readonly build: Build;
  /** Called before each long step. */
  step(doing: string): void;
}

export interface Variant {
  readonly calibrated: CalibratedGraph;
  readonly plan: FormatPlan;
  readonly model: Model;
  readonly measured: Measured;
}

/** Finds the fastest variant of a model within a budget of error. Whatever it accepts, it has measured. */
export class Search {
  private readonly trials: Trials;
  private readonly settings: SearchSettings;
  private readonly tried: Variant[] = [];
  private readonly errors = new Map<Format, readonly number[]>();

  constructor(trials: Trials, settings: SearchSettings) {
    this.trials = trials;
    this.settings = settings;
  }

  /** About how many steps there will be. */
  static steps({ precision, prune }: Pick<SearchSettings, "precision" | "prune">): number {
    return 5 + (prune ? PRUNING_STRENGTHS.length : 0) + (precision ? 3 : 2 * REDUCED.length + 8);
  }

  async run(graph: ModelGraph, exact: Model): Promise<{ best?: Variant; report: QuantizeReport }> {
    const { maxError, precision, prune, measureLayers, step } = this.settings;
    step("calibrating");
    const original = await CalibratedGraph.calibrate(graph, this.trials.calibration, this.settings.build);
    const float32 = await this.measure(original, original.uniform(), exact);
    const pruned = prune
      ? await this.tryPruning(float32, precision === "float32" ? maxError : PRUNING_SHARE * maxError)
      : float32;
    const { calibrated } = pruned;
    const plans = precision
      ? [calibrated.uniform(precision === "int8" ? "int8-dynamic" : precision)]
      : await this.searchedPlans(pruned, maxError);
    const variants: Variant[] = [];
    for (const plan of new Map(plans.map((plan) => [plan.join(), plan])).values())
      if (plan.some((format) => format !== "float32")) variants.push(await this.measure(calibrated, plan));

    step("timing the variants side by side");
    const speeds = await this.trials.speeds(this.tried.map(({ model }) => model));
    for (const [i, { measured }] of this.tried.entries()) Object.assign(measured, speeds[i]);
    const forced = precision !== undefined && precision !== "float32";
    const best = this.fastest(
      forced ? variants : this.tried.filter((variant) => this.isFaster(variant, float32)),
      maxError,
    );
    const shown = best ?? (forced ? variants.at(0) : undefined);
    const report: QuantizeReport = {
      maxError,
      samples: { calibration: this.trials.calibration.length, heldOut: this.trials.heldOut },
      before: float32.measured,
      after: best?.measured,
      layers: shown ? await this.layerReports(float32, shown, pruned) : [],
      layerErrorsFrom: measureLayers ? "held-out" : "probe",
      frontier: this.tried.map(({ measured }) => measured),
    };
    for (const variant of this.tried) if (variant !== best) variant.model.dispose();
    return { best, report };
  }

  private isFaster(variant: Variant, than: Variant): boolean {
    return costOf(variant.measured) * MIN_GAIN < costOf(than.measured);
  }

  private fastest(variants: readonly Variant[], maxError: number): Variant | undefined {
    const within = variants.filter(({ measured }) => measured.error <= maxError);
    return within.length > 0 ? leastBy(within, ({ measured }) => costOf(measured)) : undefined;
  }

  private async measure(calibrated: CalibratedGraph, plan: FormatPlan, built?: Model): Promise<Variant> {
    const { machine, build, step } = this.settings;
    const summary = this.summarize(calibrated, plan);
    step(`measuring ${summary}`);
    const model = built ?? (await build(calibrated.variant(plan, machine), "use"));
    const weightBytes = total(calibrated.layers.map((layer, i) => countWeights(layer) * FORMATS[plan[i]]));
    const [speed] = await this.trials.speeds([model]);
    const measured = {
      summary,
      weightBytes,
      weightsFitIn: levelHolding(weightBytes, machine),
      ...speed,
      ...this.trials.fidelity(model),
    };
    this.tried.push({ calibrated, plan, model, measured });
    return this.tried[this.tried.length - 1];
  }

  private summarize(calibrated: CalibratedGraph, plan: FormatPlan): string {
    const unitsOf = ({ layers }: CalibratedGraph): number => total(layers.map(({ channels }) => channels?.count ?? 0));
    const dropped = unitsOf(this.tried[0]?.calibrated ?? calibrated) - unitsOf(calibrated);
    const counts = unique(plan).map((format) => `${plan.filter((own) => own === format).length} ${format}`);
    return [...counts, ...(dropped > 0 ? [`${dropped} units pruned`] : [])].join(", ") || "float32";
  }

  private async tryPruning(float32: Variant, budget: number): Promise<Variant> {
    const { machine, build } = this.settings;
    const { graph, channels } = float32.calibrated;
    let best = float32;
    let flops = countFlops(graph);
    for (const strength of PRUNING_STRENGTHS) {
      const smaller = runPasses(
        "afterQuantizing",
        prune(
          graph,
          channels.map((own) => own && pruningOf(own, strength * budget)),
        ),
        { machine },
      );
      if (countFlops(smaller) * MIN_GAIN >= flops) continue;
      flops = countFlops(smaller);
      const calibrated = await CalibratedGraph.calibrate({ ...graph, ...smaller }, this.trials.calibration, build);
      const variant = await this.measure(calibrated, calibrated.uniform());
      if (variant.measured.error > budget) break;
      if (this.isFaster(variant, best)) best = variant;
    }
    return best;
  }

  private async searchedPlans(base: Variant, budget: number): Promise<FormatPlan[]> {
    const { calibrated } = base;
    const effects: Effect[] = [
      { format: "float32", micros: await this.layerMicros(base), errors: calibrated.layers.map(() => 0) },
    ];
    for (const format of REDUCED) {
      const plan = calibrated.uniform(format);
      if (!plan.includes(format)) continue;
      const micros = await this.layerMicros(await this.measure(calibrated, plan));
      effects.push({ format, micros, errors: await this.sensitivities(calibrated, format) });
    }
    const uniform = new Set(
      this.tried.filter((variant) => variant.calibrated === calibrated).map(({ plan }) => plan.join()),
    );
    return plansAround(budget, effects).filter((plan) => !uniform.has(plan.join()));
  }

  private async sensitivities(calibrated: CalibratedGraph, format: Format): Promise<readonly number[]> {
    if (!this.errors.has(format)) {
      this.settings.step(`finding the layers that are sensitive to ${format}`);
      this.errors.set(format, await calibrated.sensitivities(format, this.settings.machine));
    }
    return this.errors.get(format) ?? [];
  }

  /** A kernel's time goes in equal parts to the layers in it. */
  private async layerMicros({ calibrated, plan, measured }: Variant): Promise<number[]> {
    const profiled = await this.settings.build(calibrated.variant(plan, this.settings.machine), "profile");
    const { kernels, stream } = profiled.explain();
    const shares = await this.trials.shares(profiled);
    profiled.dispose();
    const micros = new Map(calibrated.layers.map(({ node }) => [node.origin, 0]));
    for (const [i, { layers }] of (stream?.kernels ?? kernels).entries()) {
      const own = layers.filter((name) => micros.has(name));
      for (const name of own) micros.set(name, (micros.get(name) ?? 0) + (shares[i] * measured.micros) / own.length);
    }
    return calibrated.layers.map(({ node }) => micros.get(node.origin) ?? 0);
  }

  /** The error of each layer alone in its format, against `base`, which is the same graph in float32. */
  private async layerErrors({ calibrated, plan }: Variant, base: Variant): Promise<number[]> {
    const { machine, measureLayers, build, step } = this.settings;
    const errors = plan.map(() => 0);
    const reduced = [...plan.entries()].filter(([, format]) => format !== "float32");
    if (!measureLayers) {
      for (const [i, format] of reduced) errors[i] = (await this.sensitivities(calibrated, format))[i];
      return errors;
    }
    const reference = this.trials.answers(base.model);
    for (const [i, format] of reduced) {
      step(`measuring layer ${i + 1} of ${plan.length} alone`);
      const model = await build(calibrated.variant(calibrated.uniform().with(i, format), machine), "use");
      errors[i] = this.trials.fidelity(model, reference).error;
      model.dispose();
    }
    return errors;
  }

  private async layerReports(before: Variant, after: Variant, base: Variant): Promise<LayerReport[]> {
    this.settings.step("profiling the result");
    const statesOf = async (variant: Variant): Promise<Map<string, LayerState>> => {
      const micros = await this.layerMicros(variant);
      return new Map(
        variant.calibrated.layers.map((layer, i) => {
          const weightBytes = countWeights(layer) * FORMATS[variant.plan[i]];
          const weightsFitIn = levelHolding(weightBytes, this.settings.machine);
          return [
            layer.node.origin,
            {
              format: variant.plan[i],
              units: layer.channels?.count ?? 0,
              weightBytes,
              weightsFitIn,
              micros: micros[i],
            },
          ];
        }),
      );
    };
    const was = await statesOf(before);
    const is = await statesOf(after);
    const errors = await this.layerErrors(after, base);
    return after.calibrated.layers.flatMap(({ node: { origin: name } }, i) => {
      const [before, after] = [was.get(name), is.get(name)];
      return before && after ? [{ name, before, after, error: errors[i] }] : [];
    });
  }
}
