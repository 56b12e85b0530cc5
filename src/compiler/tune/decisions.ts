// One build's decisions: it follows a tuning's choices, and remembers what else could have been chosen.
import { getOrAdd } from "../../base/lists.ts";
import type { Alternative, Chooser, DecisionKind } from "../../kernels/chooser.ts";
import type { KernelReport, Tuning } from "../../runtime/manifest.ts";
import { digest } from "../cache.ts";

export type Choices = Tuning["choices"];

export interface ChoiceSite {
  /** Its key in `Choices`. */
  readonly id: string;
  readonly kind: DecisionKind;
  /** The usual one comes first. */
  alternatives(): readonly Alternative[];
  /** Of the calls that came of it. */
  readonly reports: KernelReport[];
}

const ID_DIGITS = 16;

export const nameOf = ({ traits }: Alternative): string => traits.join(", ");

export class Decisions implements Chooser {
  /** How many of the choices had a site and an alternative in this build. */
  readonly followed = new Set<string>();
  readonly #choices: Choices;
  readonly #sites = new Map<string, ChoiceSite>();

  constructor(choices: Choices) {
    this.#choices = choices;
  }

  get sites(): ChoiceSite[] {
    return [...this.#sites.values()];
  }

  choose<Value>(
    kind: DecisionKind,
    site: string,
    alternatives: () => readonly Alternative<Value>[],
  ): Value | undefined {
    const { id } = getOrAdd(this.#sites, site, () => ({
      id: digest(site).slice(0, ID_DIGITS),
      kind,
      alternatives,
      reports: [],
    }));
    const wanted = this.#choices[id];
    const chosen = wanted === undefined ? undefined : alternatives().find((one) => nameOf(one) === wanted);
    if (chosen) this.followed.add(id);
    return chosen?.value;
  }

  charge(sites: readonly string[], report: KernelReport): void {
    for (const site of sites) this.#sites.get(site)?.reports.push(report);
  }
}
