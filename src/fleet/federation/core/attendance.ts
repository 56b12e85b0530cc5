import type { z } from "zod";
import { PretickError } from "../../../base/errors.ts";
import { type Ask, printable, REFUSAL, type RoundStep, read } from "./messages.ts";

export interface Absence {
  readonly node: string;
  readonly step: RoundStep;
  readonly reason: string;
}

/** Ends a round with no change. The next one may succeed. */
export class RoundFailure extends Error {}

/** Who is still in a round, and why the others are not. */
export class Attendance {
  present: readonly string[];
  /** The round fails when fewer are present. */
  quorum: number;
  readonly absences: Absence[] = [];
  private readonly ask: Ask;

  constructor(nodes: readonly string[], quorum: number, ask: Ask) {
    this.present = nodes;
    this.quorum = quorum;
    this.ask = ask;
  }

  leaveOut(node: string, step: RoundStep, reason: string): void {
    this.present = this.present.filter((other) => other !== node);
    this.absences.push({ node, step, reason });
  }

  requireQuorum(): void {
    if (this.present.length >= this.quorum) return;
    throw new RoundFailure(`too few nodes: ${this.present.length} of the ${this.quorum} that this round needs`);
  }

  /** Asks those present, and leaves out each that is silent, refuses, or sends what `schema` or `accept` rejects. */
  async gather<Schema extends z.ZodType, Value>(
    step: RoundStep,
    request: (node: string) => unknown,
    schema: Schema,
    accept: (reply: z.output<Schema>, node: string) => Value,
  ): Promise<Map<string, Value>> {
    this.requireQuorum();
    const replies = await this.ask(step, new Map(this.present.map((node) => [node, request(node)])));
    const accepted = new Map<string, Value>();
    for (const node of this.present) {
      try {
        if (!replies.has(node)) throw new PretickError("it did not answer in time");
        const refusal = REFUSAL.safeParse(replies.get(node));
        if (refusal.success) throw new PretickError(`it refused: ${printable(refusal.data.refused)}`);
        accepted.set(node, accept(read(schema, replies.get(node), "its reply"), node));
      } catch (error) {
        if (!(error instanceof PretickError)) throw error;
        this.leaveOut(node, step, error.message);
      }
    }
    this.requireQuorum();
    return accepted;
  }
}
