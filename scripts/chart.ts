// Draws the README's chart from the table of ticks in docs/performance.md.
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
  { column: "tick", label: "Pretick: the tick", colour: "#1f6feb" },
  { column: "prepare + tick", label: "sustained", colour: "#54aeff" },
  { column: "session", label: "whole window", colour: "#12805c" },
  { column: "best peer", label: "ONNX Runtime or OpenVINO", colour: "#c2571a" },
];
const [LEFT, TOP, ROW, DECADE, WIDTH] = [120, 56, 30, 150, 800];

const cellsOf = (line: string): string[] => line.split("|").map((cell) => cell.trim());
const [, section] = readFileSync(join(DOCS, "performance.md"), "utf8").split("## Ticks");
const [header, ...rows] = section
  .split("\n")
  .filter((line) => line.startsWith("|"))
  .map(cellsOf);
const microsOf = (model: string, column: string): number =>
  Number(rows.find((row) => row[1] === model)?.[header.indexOf(column)].replace(",", ""));

const xOf = (micros: number): number => Math.round(LEFT + DECADE * (Math.log10(micros) + 0.3));
const text = (x: number, y: number, anchor: string, words: string): string =>
  `<text x="${x}" y="${y}" text-anchor="${anchor}">${words}</text>`;
const dot = (x: number, y: number, colour: string): string =>
  `<circle cx="${x}" cy="${y}" r="6" fill="${colour}" fill-opacity=".9"/>`;
const line = (x1: number, y1: number, x2: number, y2: number): string =>
  `<path d="M${x1} ${y1}L${x2} ${y2}" stroke="#d0d7de"/>`;
const bottom = TOP + ROW * Object.keys(MODELS).length;

const legend = SERIES.flatMap(({ label, colour }, i) => [
  dot(LEFT + 145 * i, 22, colour),
  text(LEFT + 145 * i + 12, 26, "start", label),
]);
const axis = [1, 10, 100, 1000].flatMap((micros) => [
  line(xOf(micros), TOP - 14, xOf(micros), bottom - 10),
  text(xOf(micros), bottom + 8, "middle", `${micros.toLocaleString("en-US")} µs`),
]);
const models = Object.entries(MODELS).flatMap(([model, name], i) => {
  const [y, tick, peer] = [TOP + ROW * i, microsOf(model, "tick"), microsOf(model, "best peer")];
  return [
    text(LEFT - 14, y + 4, "end", name),
    line(xOf(tick), y, xOf(peer), y),
    ...SERIES.map(({ column, colour }) => dot(xOf(microsOf(model, column)), y, colour)),
    text(WIDTH - 16, y + 4, "end", `${Math.round(peer / tick)}x on the tick`),
  ];
});
const svg = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${bottom + 22}" font-family="system-ui, sans-serif" font-size="13" fill="#1b2430">
<title>Time per tick, on a logarithmic scale</title>
<rect width="100%" height="100%" rx="8" fill="#fff"/>
${[...axis, ...legend, ...models].join("\n")}
</svg>
`;
writeFileSync(join(DOCS, "speed.svg"), svg);
