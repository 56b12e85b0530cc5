// Draws the README's chart from the table of latencies from arrival in docs/performance.md.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const DOCS = join(import.meta.dirname, "../docs");
const MODELS = {
  cnn_tiny: "causal CNN",
  mamba2: "Mamba-2",
  lstm_s: "small LSTM",
  deeplob: "DeepLOB",
  lstm_m: "medium LSTM",
  tft_64: "TFT, 64 wide",
  tft_128: "TFT, 128 wide",
};
const SERIES = [
  { column: "from arrival", label: "Pretick, from arrival", colour: "#1f6feb", x: 0 },
  { column: "tick", label: "a lone tick", colour: "#9ecbff", x: 165 },
  { column: "peer from arrival", label: "ONNX Runtime or OpenVINO, from arrival", colour: "#c2571a", x: 280 },
  { column: "best peer", label: "a lone run", colour: "#f0b48a", x: 600 },
];
const [LEFT, TOP, ROW, DECADE, WIDTH] = [120, 56, 30, 120, 860];

const cellsOf = (line: string): string[] => line.split("|").map((cell) => cell.trim());
const table = readFileSync(join(DOCS, "performance.md"), "utf8")
  .split("\n\n")
  .map((paragraph) => paragraph.split("\n").map(cellsOf))
  .find(([headings]) => SERIES.every(({ column }) => headings.includes(column)));
if (!table) throw new Error(`performance.md has no table with ${SERIES.map(({ column }) => column).join(", ")}`);
const [header, ...rows] = table;

function microsOf(model: string, column: string): number {
  const micros = Number(rows.find((row) => row[1] === model)?.[header.indexOf(column)].replace(",", ""));
  if (!(micros > 0)) throw new Error(`performance.md has no time for ${model} under "${column}"`);
  return micros;
}

const xOf = (micros: number): number => Math.round(LEFT + DECADE * (Math.log10(micros) + 0.3));
const text = (x: number, y: number, anchor: string, words: string): string =>
  `<text x="${x}" y="${y}" text-anchor="${anchor}">${words}</text>`;
const dot = (x: number, y: number, colour: string): string =>
  `<circle cx="${x}" cy="${y}" r="6" fill="${colour}" fill-opacity=".9"/>`;
const line = (x1: number, y1: number, x2: number, y2: number): string =>
  `<path d="M${x1} ${y1}L${x2} ${y2}" stroke="#d0d7de"/>`;
const bottom = TOP + ROW * Object.keys(MODELS).length;

const legend = SERIES.flatMap(({ label, colour, x }) => [
  dot(LEFT + x, 22, colour),
  text(LEFT + x + 12, 26, "start", label),
]);
const axis = [1, 10, 100, 1000].flatMap((micros) => [
  line(xOf(micros), TOP - 14, xOf(micros), bottom - 10),
  text(xOf(micros), bottom + 8, "middle", `${micros.toLocaleString("en-US")} µs`),
]);
const models = Object.entries(MODELS).flatMap(([model, name], i) => {
  const y = TOP + ROW * i;
  const times = SERIES.map(({ column }) => microsOf(model, column));
  const [fromArrival, tick, peerFromArrival, peer] = times;
  return [
    text(LEFT - 14, y + 4, "end", name),
    line(xOf(Math.min(...times)), y, xOf(Math.max(...times)), y),
    // The first series are drawn last, on top.
    ...SERIES.map(({ colour }, k) => dot(xOf(times[k]), y, colour)).reverse(),
    text(
      WIDTH - 120,
      y + 4,
      "end",
      `<tspan font-weight="600">${Math.round(peerFromArrival / fromArrival)}x from arrival</tspan>`,
    ),
    text(WIDTH - 16, y + 4, "end", `${Math.round(peer / tick)}x lone tick`),
  ];
});
const svg = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${bottom + 22}" font-family="system-ui, sans-serif" font-size="13" fill="#1b2430">
<title>Median time from a row's arrival to its answer, and of a lone tick, on a logarithmic scale</title>
<rect width="100%" height="100%" rx="8" fill="#fff"/>
${[...axis, ...legend, ...models].join("\n")}
</svg>
`;
writeFileSync(join(DOCS, "speed.svg"), svg);
