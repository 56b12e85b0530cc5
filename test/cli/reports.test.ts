import { readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import fc from "fast-check";
import type { Browser, Page } from "playwright-core";
import { afterAll, beforeAll, expect, it, test } from "vitest";
import { range } from "../../src/base/lists.ts";
import { frontierSvg, frontierText } from "../../src/cli/quantizing/frontier.ts";
import { quantizePage } from "../../src/cli/quantizing/page.ts";
import { linearAxis } from "../../src/cli/report/axes.ts";
import { sectionText } from "../../src/cli/report/section.ts";
import { distinctNames } from "../../src/cli/study/names.ts";
import { studyPage } from "../../src/cli/study/page.ts";
import { studySection } from "../../src/cli/study/sections.ts";
import { loadPipeline, studyLatency, syntheticFeed } from "../../src/market/index.ts";
import type { Study } from "../../src/market/replay/study.ts";
import type { Measured, QuantizeReport } from "../../src/quantize/report.ts";
import { json } from "../support/command.ts";
import { launchChromium, layoutFaults, leastContrast } from "../support/layout.ts";
import { example, scratchFile, scratchFolder } from "../support/scratch.ts";
import { describeWith } from "../support/tools.ts";

const PIPELINE = example("binance/pipeline.json");
const MARKUP = `"'></title></svg><img src=x onerror=alert(1)><script>alert(1)</script>&amp;`;
const LONG = "W".repeat(300);

test("pipelines never share a name, and keep one that is theirs alone", () => {
  const pipeline = fc.record({ name: fc.constantFrom("a", "b", "a (x)", "a #2"), path: fc.constantFrom("x", "y") });
  const isDistinct = (pipelines: { name: string; path: string }[]) =>
    new Set(distinctNames(pipelines)).size === pipelines.length;
  fc.assert(fc.property(fc.array(pipeline), isDistinct), { seed: 1 });
  const given = ["ax", "ay", "ay", "bz"].map(([name, path]) => ({ name, path }));
  expect(distinctNames(given)).toEqual(["a (x)", "a (y)", "a (y) #2", "b"]);
});

test("an axis holds its values, and each label stands at the value that it names", () => {
  const value = fc
    .tuple(fc.integer({ min: -999, max: 999 }), fc.integer({ min: -9, max: 9 }))
    .map(([a, b]) => a * 10 ** b);
  const holds = (values: number[]) => {
    const { at, labels } = linearAxis(values);
    for (const value of values) expect(Math.abs(at(value) - 0.5)).toBeLessThan(0.5 + 1e-9);
    for (const label of labels) expect(at(Number(label.text))).toBeCloseTo(label.at, 9);
    expect(labels.length).toBeLessThanOrEqual(8);
  };
  fc.assert(fc.property(fc.array(value), holds), { seed: 1, numRuns: 300 });
});

/** The first point is float32, and the last is chosen. */
function quantized(points: readonly (readonly [error: number, micros: number])[], maxError = 0.01): QuantizeReport {
  const weights = { weightBytes: 4096, weightsFitIn: "l1" } as const;
  const summary = (i: number) => (i % 3 ? `${i} int4` : "12 int8-dynamic, 10 bfloat16, 3 int16, 448 units pruned");
  const frontier = points.map(
    ([error, micros], i): Measured => ({ ...weights, summary: summary(i), error, micros, flips: 0, falseSignals: 0 }),
  );
  const before = { ...weights, format: "float32", units: 64, micros: 1 } as const;
  return {
    maxError,
    samples: { calibration: 8, heldOut: 8 },
    before: frontier[0],
    after: frontier.slice(1).at(-1),
    layers: [MARKUP, LONG].map((name) => ({
      name,
      before,
      after: { ...before, format: "int4", units: 16 },
      error: 0.02,
    })),
    layerErrorsFrom: "held-out",
    frontier,
  };
}

/** The search tries 16 variants at most. */
const QUANTIZED: Readonly<Record<string, QuantizeReport>> = {
  "one variant": quantized([[0, 1]]),
  "all in one corner": quantized(
    range(16).map(() => [0, 5]),
    1e-6,
  ),
  "all of infinite error": quantized(
    range(16).map((i) => [i && Infinity, i ? 0.01 : 2e6]),
    0.99,
  ),
  ...Object.fromEntries(
    fc
      .sample(
        fc.array(fc.tuple(fc.integer({ min: -50, max: 10 }), fc.integer({ min: 1, max: 20 })), {
          minLength: 9,
          maxLength: 16,
        }),
        { seed: 1, numRuns: 2 },
      )
      .map((points, i) => [`scatter ${i}`, quantized(points.map(([power, micros]) => [10 ** (power / 10), micros]))]),
  ),
};

test.each(Object.entries(QUANTIZED))("the terminal's chart shows each variant once: %s", (_, report) => {
  expect(frontierText(report).match(/[A-Z]/g)?.sort().join("")).toBe(
    "ABCDEFGHIJKLMNOP".slice(0, report.frontier.length),
  );
});

describeWith(["chromium --version"], "in Chromium", () => {
  let browser: Browser;
  let page: Page;
  /** With the default latencies, with the most there can be, and with no trade. */
  let usual: Study;
  let many: Study;
  let idle: Study;

  beforeAll(async () => {
    const plan = await loadPipeline(PIPELINE);
    const study = (seconds: number, latencies?: string[], thresholds?: number[]) =>
      studyLatency(plan, syntheticFeed(seconds), { latencies, thresholds, serviceNs: 1000 });
    usual = await study(120, undefined, [0.5, 1]);
    many = await study(40, ["0.00000000000000000001ms", ...range(99).map((i) => `${(i + 1) ** 2 * 50}us`)]);
    idle = await study(1);
    browser = await launchChromium();
    page = await browser.newPage();
  });
  afterAll(() => browser?.close());

  /** Opens it as a reader would, and checks that it fetches nothing. */
  async function open(name: string, content: string): Promise<void> {
    const url = pathToFileURL(scratchFile(name, content)).href;
    const requests: string[] = [];
    page.on("request", (request) => requests.push(request.url()));
    await page.goto(url);
    expect(requests).toEqual([url]);
  }

  /** A phone, the least widths at which charts change their labels, and a desktop. */
  async function expectReadable(widths = [360, 390, 560, 1090, 1120, 1400]): Promise<void> {
    for (const width of widths) {
      await page.setViewportSize({ width, height: 800 });
      expect(await layoutFaults(page), `at ${width} px`).toEqual([]);
    }
  }

  it("the check of layout finds each kind of fault", async () => {
    await page.setViewportSize({ width: 390, height: 800 });
    await page.setContent(`<!doctype html><body style="margin: 0"><figure style="width: 500px; margin: 0"><svg>
      <text y="20">a</text><text y="22">b</text><text x="-50" y="20">c</text></svg></figure>`);
    expect(await layoutFaults(page)).toEqual(["the page is 110 px too wide", "a overlaps b", "c is outside its chart"]);
  });

  it.each<[string, () => Study[], number]>([
    ["the default latencies", () => [usual], 4],
    ["one latency", () => [{ ...usual, latencies: usual.latencies.slice(0, 1) }], 4],
    ["100 latencies", () => [many, { ...many, name: "other", latencies: [] }], 8],
    ["12 pipelines with long names", () => range(12).map((i) => ({ ...usual, name: LONG + i, sweep: [] })), 52],
    ["no trades", () => [idle, idle], 0],
  ])("replay's page is readable with %s", async (_, studies, charts) => {
    await open("report.html", studyPage([LONG], studies()));
    expect(await page.locator("figure").count()).toBe(charts);
    expect((await page.content()).includes("There were no trades")).toBe(charts === 0);
    expect(await page.content()).not.toMatch(/NaN|undefined|Infinity/);
    await expectReadable();
  });

  it.each(Object.entries(QUANTIZED))("quantize's page and chart name every dot readably: %s", async (_, report) => {
    await open("report.html", quantizePage(LONG, report, "verdict"));
    await expectReadable();
    for (const width of [390, 800, 1400]) {
      await page.setViewportSize({ width, height: 800 });
      const names = await page.locator(".variant text:visible").allTextContents();
      expect(names).toHaveLength(report.frontier.length);
      expect(names.filter((name) => name.includes("chosen"))).toHaveLength(report.after ? 1 : 0);
    }
    await open("chart.svg", frontierSvg(report));
    expect(await page.locator(".key").count()).toBe(report.frontier.length);
    await expectReadable([1000]);
  });

  it("a chart has the name, the unit and the values of its column, and so has the terminal", async () => {
    await open("report.html", studyPage([], [{ ...usual, sweep: [] }]));
    const headings = await page.locator("thead th").allTextContents();
    const [names, units] = sectionText(studySection(usual)).split("\n\n")[1].split("\n");
    for (const figure of await page.locator("figure").all()) {
      const [, name, unit] = /(.*) \((.*)\)/.exec(`${await figure.locator(".y .title").textContent()}`) ?? [];
      const end = names.indexOf(` ${name} `) + name.length + 1;
      expect(units.slice(end - unit.length, end)).toBe(unit);

      const cells = await page.locator(`td:nth-child(${headings.indexOf(`${name} ${unit}`) + 1})`).allTextContents();
      const ticks = figure.locator(".y text:not(.title)");
      const [low, high] = await Promise.all(
        [ticks.first(), ticks.last()].map(async (tick) =>
          [await tick.textContent(), await tick.getAttribute("y")].map(Number),
        ),
      );
      const dots = await figure.locator(".series").last().locator("circle").all();
      expect([cells.length, dots.length]).toEqual([4, 4]);
      for (const [i, dot] of dots.entries()) {
        const share = (Number(await dot.getAttribute("cy")) - low[1]) / (high[1] - low[1]);
        const rounding = (unit === "bp" ? 0.005 : 0.5) + (high[0] - low[0]) / 1000;
        expect(Math.abs(low[0] + share * (high[0] - low[0]) - Number.parseFloat(cells[i]))).toBeLessThan(rounding);
      }
    }
  });

  it("users' names stay text, and text has contrast in both schemes", async () => {
    const named = { ...usual, name: MARKUP, contexts: [{ file: MARKUP, ageSeconds: 1 }], warnings: [MARKUP] };
    for (const content of [studyPage([MARKUP], [named, usual]), quantizePage(MARKUP, QUANTIZED["scatter 0"], MARKUP)]) {
      await open("report.html", content);
      expect(await page.locator("img, script, [onerror]").count()).toBe(0);
      expect(await page.locator("tbody th").allTextContents()).toContain(MARKUP);
      const grounds = new Set<string>();
      for (const colorScheme of ["light", "dark"] as const) {
        await page.emulateMedia({ colorScheme });
        expect(await leastContrast(page)).toBeGreaterThan(4.5);
        grounds.add(await page.evaluate("getComputedStyle(document.body).backgroundColor"));
      }
      expect(grounds.size).toBe(2);
    }
  });

  it("replay --compare tells two pipelines of one name apart, in charts with both", async () => {
    const config = JSON.parse(readFileSync(PIPELINE, "utf8"));
    const other = scratchFile(
      "other.json",
      JSON.stringify({ ...config, model: { file: example("binance/model.onnx") } }),
    );
    const report = join(scratchFolder(), "report.html");
    const flags = ["--synthetic", "--latency", "1ms", "--compare", other, "--report", report];
    const { name, compared } = await json("replay", PIPELINE, ...flags);
    const names = [PIPELINE, other].map((path) => `binance-mlp (${path})`);
    expect([name, compared[0].name]).toEqual(names);
    await open("report.html", readFileSync(report, "utf8"));
    const dots = await page.locator("figure").first().locator("circle").allTextContents();
    expect(dots.map((tooltip) => tooltip.split(" at 1ms")[0]).reverse()).toEqual(names);
  });
});
