import { availableParallelism, cpus } from "node:os";
import { total } from "../src/base/lists.ts";
import { formatBytes, formatCount, formatNumber, formatPercent } from "../src/cli/terminal.ts";
import { instructionSetFor } from "../src/compiler/options.ts";
import type { CompileOptions } from "../src/index.ts";
import { hostMachine } from "../src/runtime/host.ts";
import type { PeerTime } from "./peers.ts";
import type { Result, Settings } from "./race.ts";

export interface Column<Row = Result> {
  readonly heading: string;
  readonly value: (result: Row) => number;
  readonly format: (value: number) => string;
  /** Whether the last row has its geometric mean. */
  readonly mean?: true;
}

export const micros = <Row>(heading: string, value: (row: Row) => number): Column<Row> => ({
  heading,
  value,
  format: formatNumber,
});

export function ratio<Row>(heading: string, value: (row: Row) => number): Column<Row> {
  return { heading, value, format: (times) => `${formatNumber(times)}x`, mean: true };
}

/** The best p50 of these peers at any thread count; infinite if none of them ran. */
function best({ peers }: Pick<Result, "peers">, ...names: PeerTime["peer"][]): number {
  return Math.min(...peers.filter(({ peer }) => names.includes(peer)).map(({ p50 }) => p50));
}

const peerColumn = (heading: string, peer: PeerTime["peer"]): Column => micros(heading, (result) => best(result, peer));

function ratioColumn(heading: string, ...peers: PeerTime["peer"][]): Column {
  return ratio(heading, (result) => best(result, ...peers) / result.pretick.p50);
}

const NATIVE = ["onnxruntime", "openvino"] as const;

const OURS: Column[] = [
  { heading: "Pretick", value: ({ pretick }) => pretick.p50, format: formatNumber, mean: true },
  { heading: "p99/p50", value: ({ pretick }) => pretick.p99 / pretick.p50, format: formatNumber, mean: true },
  {
    heading: "floor",
    value: ({ pretick, floorMicros = Number.NaN }) => floorMicros / pretick.p50,
    format: formatPercent,
    mean: true,
  },
  micros("tuned", ({ tuned }) => tuned?.p50 ?? Number.NaN),
  ratio("vs untuned", ({ pretick, tuned }) => pretick.p50 / (tuned?.p50 ?? Number.NaN)),
];

const PEERS: Column[] = [
  peerColumn("ONNX Runtime", "onnxruntime"),
  peerColumn("OpenVINO", "openvino"),
  ratioColumn("vs best native", ...NATIVE),
  ratio(
    "one thread each",
    ({ peers, pretick }) => best({ peers: peers.filter(({ threads }) => threads === 1) }, ...NATIVE) / pretick.p50,
  ),
  ratio(
    "best vs best",
    (result) => best(result, ...NATIVE) / Math.min(result.pretick.p50, result.threaded?.p50 ?? Number.NaN),
  ),
  peerColumn("onnxruntime-node", "onnxruntime-node"),
  ratioColumn("vs node", "onnxruntime-node"),
  peerColumn("onnxruntime-web", "onnxruntime-web"),
  ratioColumn("vs web", "onnxruntime-web"),
];

const TREE_PEERS: Column[] = [
  peerColumn("lleaves", "lleaves"),
  peerColumn("tl2cgen", "tl2cgen"),
  { ...ratioColumn("vs best of those", "lleaves", "tl2cgen"), mean: undefined },
];

const COSTS: Column[] = [
  { heading: "compile", value: (result) => result.coldCompileMillis, format: (ms) => `${(ms / 1000).toFixed(2)} s` },
  { heading: "cached", value: (result) => result.cachedCompileMillis, format: (ms) => `${formatCount(ms)} ms` },
  { heading: "session", value: (result) => result.sessionBytes, format: formatBytes },
];

export const geometricMean = (values: readonly number[]): number =>
  Math.exp(total(values.map(Math.log)) / values.length);

/** Leaves out the columns in which nothing was measured. */
export function markdownTable<Row extends { readonly name: string }>(
  results: readonly Row[],
  all: readonly Column<Row>[],
  options: CompileOptions,
): string {
  const columns = all.filter(({ value }) => results.map(value).some(Number.isFinite));
  const cell = ({ format }: Column<Row>, value: number): string => (Number.isFinite(value) ? format(value) : "");
  const rows = [
    ["model", ...columns.map(({ heading }) => heading)],
    ["---", ...columns.map(() => "---:")],
    ...results.map((result) => [result.name, ...columns.map((column) => cell(column, column.value(result)))]),
  ];
  const means = columns.map((column) => (column.mean ? cell(column, geometricMean(results.map(column.value))) : ""));
  if (means.some(Boolean)) rows.push(["geometric mean", ...means]);
  const { instructionSet } = hostMachine(instructionSetFor(options));
  const machine = `${cpus()[0].model}, ${availableParallelism()} cores, Node ${process.versions.node}`;
  const without = options.disable ? `, without ${options.disable.join(", ")}` : "";
  const caption = `p50 in µs. Pretick with ${instructionSet}, threads: ${options.threads ?? 1}${without}. ${machine}.`;
  return `${caption}\n\n${rows.map((row) => `| ${row.join(" | ")} |`).join("\n")}`;
}

export function formatResults(results: readonly Result[], settings: Settings): string {
  const threaded = [
    micros<Result>(`on ${settings.threads} threads`, ({ threaded }) => threaded?.p50 ?? Number.NaN),
    {
      heading: "their floor",
      value: ({ threaded, threadedFloorMicros = Number.NaN }: Result) =>
        threadedFloorMicros / (threaded?.p50 ?? Number.NaN),
      format: formatPercent,
    },
    ratio<Result>("vs one", ({ pretick, threaded }) => pretick.p50 / (threaded?.p50 ?? Number.NaN)),
  ];
  return markdownTable(results, [...OURS, ...threaded, ...PEERS, ...TREE_PEERS, ...COSTS], { ...settings, threads: 1 });
}
