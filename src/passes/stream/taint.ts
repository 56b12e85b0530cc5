import { type Graph, type Node, type NodeOf, topological } from "../../graph/node.ts";

/** Which nodes depend on some inputs. It keeps up with a graph that is still being built. */
export class Taint {
  private readonly answers = new Map<Node, boolean>();

  constructor(sources: Iterable<Node>) {
    for (const source of sources) this.answers.set(source, true);
  }

  has(node: Node): boolean {
    for (const fresh of topological([node], (other) => other.known || this.answers.has(other)))
      this.answers.set(
        fresh,
        fresh.inputs.some((input) => this.answers.get(input)),
      );
    return this.answers.get(node) ?? false;
  }
}

/** The graph of `outputs` over whichever inputs they need. */
export function graphFor(outputs: readonly Node[]): Graph {
  return { inputs: topological(outputs).filter((node): node is NodeOf<"input"> => node.op === "input"), outputs };
}
