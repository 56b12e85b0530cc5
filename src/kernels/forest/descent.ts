// Walks from root to leaf, several trees at a time so that their loads overlap.
//
// A node is two words: its threshold, and a link that holds its feature and the distance to its left child. The right
// child follows the left, so a step adds the comparison's result and never branches. A leaf has a distance of 0 and
// a threshold of NaN, so a walk that arrives early stays there.
import { PretickError } from "../../base/errors.ts";
import { range, total } from "../../base/lists.ts";
import { countLeaves, heightOf, TREES_PER_TERM, type Tree } from "../../graph/trees.ts";
import type { Value } from "../ir.ts";
import { bitLength, type Forest, inGroups, loadIndex, type RowMethod, sumOf, table } from "./method.ts";

/** Enough to hide a step's two dependent loads. More would spill, and wait longer for the deepest tree. */
const WALKS = TREES_PER_TERM;
const CYCLES_PER_STEP = 3;

export function descent({ trees, width }: Forest): RowMethod {
  const groups = inGroups(trees, WALKS, heightOf);
  const steps = WALKS * total(groups.map((group) => group.steps));
  const featureBits = bitLength(width - 1);

  const pack: RowMethod["pack"] = () => {
    const count = total(groups.flatMap((group) => group.trees.map((tree) => 2 * countLeaves(tree) - 1)));
    const thresholds = new Float32Array(2 * count);
    const links = new Uint32Array(thresholds.buffer);
    const leaves = new Float64Array(count);
    let next = 0;
    /** Level by level, which keeps the nodes that every row meets in few cache lines. */
    const place = (tree: Tree): number => {
      const root = next;
      const queue = [tree];
      for (const node of queue) {
        thresholds[2 * next] = typeof node === "number" ? Number.NaN : node.test.threshold;
        if (typeof node === "number") leaves[next] = node;
        else {
          const link = (root + queue.length - next) * 2 ** featureBits + node.test.feature;
          if (link >= 2 ** 32) throw new PretickError(`a tree is too wide for rows of ${width} features`);
          links[2 * next + 1] = link;
          queue.push(node.left, node.right);
        }
        next++;
      }
      return root;
    };
    const headers = groups.flatMap((group) => [...group.trees.map(place), group.steps]);
    return {
      tables: [table("int32", Int32Array.from(headers)), table("uint32", links), table("float64", leaves)],
      bytesRead: 4 * headers.length + 8 * steps + 8 * trees.length,
    };
  };

  const emit: RowMethod["emit"] = (code, { row, tables: [headers, nodes, leaves] }) => {
    const step = (at: Value): Value => {
      const threshold = code.convert("bitcast", code.load(nodes(0, [at, 2]), false), "float32");
      const link = loadIndex(code, nodes(1, [at, 2]));
      const feature = code.load(row(0, [code.apply("and", link, 2 ** featureBits - 1), 1]), false);
      const left = code.apply("add", at, code.apply("shr", link, featureBits));
      return code.apply("add", left, code.convert("cast", code.apply("le", threshold, feature), "int64"));
    };
    return code.loop(groups.length, [code.literal("float64", 0)], (group, [sum]) => {
      const header = (field: number): Value => loadIndex(code, headers(field, [group, WALKS + 1]));
      const ends = code.loop(header(WALKS), range(WALKS).map(header), (_, walks) => walks.map(step));
      const values = ends.map((at) => code.load(leaves(0, [at, 1]), false));
      return [code.apply("add", sum, sumOf(code, values))];
    })[0];
  };

  return {
    key: `descent ${groups.length}`,
    summary: `descent, ${WALKS} at a time`,
    cycles: CYCLES_PER_STEP * steps,
    scratch: 0,
    pack,
    emit,
  };
}
