// CatBoost's binary format: "CBM1", a FlatBuffer with the trees, and then a FlatBuffer for each table of counts.
import { range } from "../../../base/lists.ts";
import { check, refuse } from "../../checks.ts";
import { counted, entry, MAX_OUTPUTS } from "../splits.ts";
import { CheckedBytes, FlatTable } from "./flatbuffer.ts";
import {
  type CatBoostFeature,
  type CatBoostModel,
  type Combination,
  CTR_TYPES,
  type Ctr,
  type CtrTable,
  type CtrType,
  FREE_KEY,
  MAX_SYMMETRIC_DEPTH,
  type NumberedTree,
  ROOT,
  refuseFeatures,
  symmetricTree,
} from "./model.ts";

const CORE = ["version", "trees", "info", "parts"] as const;
const PAIR = ["key", "value"] as const;
const TREES = [
  ...["outputs", "splits", "sizes", "starts", "categorical", "numeric", "oneHot", "ctrs", "leaves", "leafWeights"],
  ...["steps", "leafOfNode", "text", "estimated", "scale", "bias", "biases", "repackedSplits", "embeddings"],
] as const;
const NUMERIC = ["hasNans", "index", "column", "borders", "name", "nanTreatment"] as const;
const CATEGORICAL = ["index", "column", "name", "used"] as const;
const TEXT = CATEGORICAL;
const EMBEDDING = ["index", "column", "name", "size", "used"] as const;
const ONE_HOT = ["index", "hashes", "words"] as const;
const COMBINATION = ["categorical", "above", "equal"] as const;
const CTR_BASE = ["combination", "type", "targetClassifier"] as const;
const CTR = ["base", "targetBorder", "priorNumerator", "priorDenominator", "shift", "scale"] as const;
const CTR_FEATURE = ["ctr", "borders"] as const;
const CTR_TABLE = ["base", "buckets", "counts", "denominator", "classes"] as const;

type TableOf<Schema extends readonly string[]> = FlatTable<Schema[number]>;

const VERSION = "FlabuffersModel_v1";
const COUNTS_PART = "static_provider_v1";
const NAN_IS_HIGHEST = 2;
/** A 64-bit key, and the 32-bit number of its line. */
const BUCKET_BYTES = 12;

/** Steps through the sizes and sized parts of a file. */
class Parts {
  private readonly file: CheckedBytes;
  private position = "CBM1".length;

  constructor(file: Uint8Array) {
    this.file = new CheckedBytes(file);
  }

  size(): number {
    const short = this.file.uint32(this.skip(4));
    return short < 2 ** 32 - 1 ? short : Number(this.file.uint64(this.skip(8)));
  }

  table<Field extends string>(schema: readonly Field[]): FlatTable<Field> {
    const size = this.size();
    return new FlatTable(new CheckedBytes(this.file.slice(this.skip(size), size)), 0, schema);
  }

  private skip(size: number): number {
    this.position += size;
    return this.position - size;
  }
}

/** `id` names its table of counts. */
function readBase(base: TableOf<typeof CTR_BASE>): { combination: Combination; type: CtrType; id: string } {
  const parts = base.table("combination", COMBINATION);
  const combination: Combination = {
    categorical: parts.numbers("categorical", "int32"),
    above: parts.structs("above", 8, (bytes, at) => ({ index: bytes.int32(at), border: bytes.float32(at + 4) })),
    equal: parts.structs("equal", 8, (bytes, at) => ({ index: bytes.int32(at), hash: bytes.int32(at + 4) })),
  };
  const type = entry(CTR_TYPES, base.number("type", "uint8"), "the list of CTR types");
  return { combination, type, id: JSON.stringify([combination, type, base.number("targetClassifier", "int32")]) };
}

function readCounts(table: TableOf<typeof CTR_TABLE>): [id: string, CtrTable] {
  const { type, id } = readBase(table.table("base", CTR_BASE));
  const buckets = new CheckedBytes(table.blob("buckets"));
  const counts = new CheckedBytes(table.blob("counts"));
  const isMean = type.endsWith("MeanValue");
  const byClass = type === "Borders" || type === "Buckets";
  const width = byClass ? counted(table.number("classes", "int32"), "a CTR's classes", 1, 2 ** 16) : isMean ? 2 : 1;
  const lines = new Map<bigint, number[]>();
  for (let at = 0; at < buckets.length; at += BUCKET_BYTES) {
    const key = buckets.uint64(at);
    if (key === FREE_KEY) continue;
    const line = 4 * width * buckets.uint32(at + 8);
    const countAt = (i: number): number => (isMean && i === 0 ? counts.float32 : counts.int32)(line + 4 * i);
    lines.set(key, range(width).map(countAt));
  }
  return [id, { lines, denominator: table.number("denominator", "int32") }];
}

function readCtr(feature: TableOf<typeof CTR_FEATURE>, tables: ReadonlyMap<string, CtrTable>): Ctr {
  const ctr = feature.table("ctr", CTR);
  const { combination, type, id } = readBase(ctr.table("base", CTR_BASE));
  return {
    combination,
    type,
    table:
      tables.get(id) ?? refuse("it lacks the counts for its categories; train with final_ctr_computation_mode=Default"),
    targetBorder: ctr.number("targetBorder", "int32"),
    priorNumerator: ctr.number("priorNumerator", "float32"),
    priorDenominator: ctr.number("priorDenominator", "float32", 1),
    shift: ctr.number("shift", "float32"),
    scale: ctr.number("scale", "float32", 1),
    borders: feature.numbers("borders", "float32"),
  };
}

function readTrees(model: TableOf<typeof TREES>, outputs: number): NumberedTree[] {
  const splits = model.numbers("splits", "int32");
  const starts = model.numbers("starts", "int32");
  const leaves = model.numbers("leaves", "float64");
  const splitAt = (index: number): number => entry(splits, index, "the list of splits");
  const leafAt = (index: number): number => entry(leaves, index, "the list of leaves");
  const steps = model.structs("steps", 4, (bytes, at) => [bytes.uint16(at), bytes.uint16(at + 2)]);
  if (steps.length === 0) {
    let end = 0;
    return model.numbers("sizes", "int32").map((size, tree) => {
      const first = end;
      const levels = range(counted(size, "a tree's depth", 0, MAX_SYMMETRIC_DEPTH));
      end += outputs * 2 ** size;
      return symmetricTree(
        levels.map((level) => splitAt(entry(starts, tree, "the list of trees") + level)),
        (leaf, output) => leafAt(first + leaf * outputs + output),
      );
    });
  }
  // A step of 0 leads to the node's own leaf, which here has the node's number, negated.
  const leafOfNode = model.numbers("leafOfNode", "uint32");
  return starts.map((start) => (node, output) => {
    const index = start + Math.abs(node) - ROOT;
    const [left, right] = entry(steps, index, "the list of nodes");
    if (node < 0 || left + right === 0) return leafAt(entry(leafOfNode, index, "the list of nodes") + output);
    return { split: splitAt(index), left: left ? node + left : -node, right: right ? node + right : -node };
  });
}

const readFeature = (feature: Pick<FlatTable<"index" | "column" | "name">, "number" | "text">): CatBoostFeature => ({
  index: feature.number("index", "int32", -1),
  column: feature.number("column", "int32", -1),
  name: feature.text("name"),
});

export function readCbm(file: Uint8Array): CatBoostModel {
  const parts = new Parts(file);
  const core = parts.table(CORE);
  const version = core.text("version");
  check(
    version === VERSION,
    `its format is ${JSON.stringify(version.slice(0, 40))}; upgrade Pretick, or train with CatBoost 1.2`,
  );
  const model = core.table("trees", TREES);
  refuseFeatures("text", model.tables("text", TEXT).map(readFeature));
  refuseFeatures("embedding", model.tables("embeddings", EMBEDDING).map(readFeature));

  const tables = new Map<string, CtrTable>();
  for (const part of core.texts("parts")) {
    check(part === COUNTS_PART, `it has the part ${JSON.stringify(part.slice(0, 40))}, which is not supported`);
    for (let left = parts.size(); left > 0; left--) tables.set(...readCounts(parts.table(CTR_TABLE)));
  }
  const outputs = counted(model.number("outputs", "int32"), "its number of outputs", 1, MAX_OUTPUTS);
  const biases = model.numbers("biases", "float64");
  const info = new Map(core.tables("info", PAIR).map((pair) => [pair.text("key"), pair]));
  return {
    numeric: model.tables("numeric", NUMERIC).map((feature) => ({
      ...readFeature(feature),
      borders: feature.numbers("borders", "float32"),
      nanIsHighest:
        feature.number("hasNans", "uint8") > 0 && feature.number("nanTreatment", "uint8") === NAN_IS_HIGHEST,
    })),
    categorical: model.tables("categorical", CATEGORICAL).map(readFeature),
    oneHot: model.tables("oneHot", ONE_HOT).flatMap((feature) => {
      const index = feature.number("index", "int32", -1);
      return feature.numbers("hashes", "int32").map((hash) => ({ index, hash }));
    }),
    ctrs: model.tables("ctrs", CTR_FEATURE).map((feature) => readCtr(feature, tables)),
    outputs,
    trees: readTrees(model, outputs),
    scale: model.number("scale", "float64", 1),
    bias: biases.length > 0 ? biases : range(outputs).map(() => model.number("bias", "float64")),
    info: (key) => info.get(key)?.text("value"),
  };
}
