import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, it } from "vitest";
import { PretickError } from "../../src/base/errors.ts";
import { range } from "../../src/base/lists.ts";
import { readCbm } from "../../src/formats/trees/catboost/cbm.ts";
import { readBooster } from "../../src/formats/trees/read.ts";
import { compile, type TypedArray } from "../../src/index.ts";
import { pretick } from "../support/command.ts";
import { Random } from "../support/random.ts";
import { describeWith, execute } from "../support/tools.ts";
import { type Case, errorsOn, numbers } from "./fixtures.ts";

const PYTHON = process.env.PRETICK_TREES ?? "false";
/** WebAssembly spares a run of the C compiler. */
const backend = "wasm";

describeWith([`${PYTHON} --version`], "CatBoost, from `.ci/python trees`", () => {
  const folder = mkdtempSync(join(tmpdir(), "pretick-test-"));
  const file = (name: string) => readFileSync(join(folder, name));
  const cases = (): Case[] => JSON.parse(file("cases.json").toString());
  const caseOf = (name: string) => cases().filter((each) => each.name === name)[0];
  beforeAll(() => void execute(folder, PYTHON, join(import.meta.dirname, "train_catboost.py"), folder), 300_000);
  afterAll(() => rmSync(folder, { recursive: true }));

  it("answers as its models do here", { timeout: 300_000 }, async () => {
    expect(cases().length).toBeGreaterThan(25);
    for (const example of cases()) {
      const errors = errorsOn({ ...example, options: { ...example.options, backend } }, file(example.file));
      expect.soft(await errors.catch(String), example.name).toEqual([]);
    }
  });

  it("and those models hold each kind of CTR and of term", () => {
    expect(new Set(readCbm(file("every CTR.cbm")).ctrs.map(({ type }) => type)).size).toBe(4);
    const combinations = readCbm(file("combinations.cbm")).ctrs.map(({ combination }) => combination);
    expect(combinations.some(({ categorical }) => categorical.length > 1)).toBe(true);
    expect(combinations.some(({ above }) => above.length > 0)).toBe(true);
    expect(combinations.some(({ equal }) => equal.length > 0)).toBe(true);
  });

  it("native code gives its answers, with the same bits for one row and for many", async () => {
    const example = caseOf("combinations.cbm");
    const model = await compile(file(example.file), { predict: true });
    const given = numbers(example.x);
    const rows = range(600).map((row) => given.slice(8 * (row % example.rows)).slice(0, 8));
    const session = model.createSession<TypedArray>();
    const alone = rows.map((x) => session.run({ x }).y[0]);
    for (const [row, y] of numbers(example.y).entries()) expect(alone[row]).toBeCloseTo(y, 5);
    expect([...(await model.predict({ x: rows.flat() })).y]).toEqual(alone);
    for (const category of [0.5, Number.NaN, Infinity, 2 ** 24])
      expect(() => session.run({ x: rows[0].with(7, category) })).toThrow(/feature 7, which must be a whole number/);
  });

  it("keeps the classes", async () => {
    expect((await compile(file("words for classes.cbm"), { backend })).classes).toEqual(["down", "up"]);
    expect(readBooster(file("classes.json"))?.classes).toEqual([0, 10, 20]);
    expect(readBooster(file("Lossguide.cbm"))?.classes).toBeUndefined();
  });

  it("the command takes its JSON, and lists of categories", async () => {
    const { options, x, y } = caseOf("words.json");
    const [input, expected] = [x.slice(0, 8), y.slice(0, 1)].map((row, i) => {
      const path = join(folder, `${i}.csv`);
      writeFileSync(path, `${numbers(row)}\n`);
      return path;
    });
    const flags = ["--categories", JSON.stringify(options.categories), "--backend", backend];
    const run = await pretick("run", join(folder, "words.json"), "--input", input, "--expect", expected, ...flags);
    expect(run.stdout, run.stderr).toMatch(/^passed/m);
  });

  it("a code outside its list fails the run", async () => {
    const { options, x } = caseOf("words.cbm");
    const session = (await compile(file("words.cbm"), { ...options, backend })).createSession();
    for (const code of [-1, 3, 0.5, Number.NaN])
      expect(() => session.run({ x: numbers(x).slice(0, 8).with(0, code) })).toThrow(/a code from 0 to 2/);
  });

  it.each([
    ["words.cbm", {}, /feature "[07]" are words or large numbers/],
    ["words.cbm", { categories: { 0: ["buy", "sell"] } }, /feature "7" are words/],
    ["words.cbm", { categories: { side: ["buy"] } }, /names "side", but the categorical features are: 0, 5, 6, 7/],
    ["words.cbm", { categories: "codes" }, /keeps no codes/],
    ["twin CTRs.json", {}, /save it as .cbm/],
    ["text.cbm", {}, /text features, such as "4"/],
    ["embedding.cbm", {}, /embedding features/],
  ] as const)("%s with %j is refused", (name, options, message) => {
    expect(() => readBooster(file(name), options)).toThrow(message);
  });

  it("a damaged file is read or refused, and one cut short is refused", () => {
    const random = new Random(1);
    for (const bytes of [file("twin CTRs.cbm"), file("Lossguide.cbm")])
      for (const _ of range(60)) {
        expect(() => readBooster(bytes.subarray(0, random.int(4, bytes.length - 9)))).toThrow(PretickError);
        const damaged = Uint8Array.from(bytes);
        for (const _ of range(8)) damaged[random.int(4, bytes.length - 1)] = random.pick([0, 1, 127, 255]);
        try {
          readBooster(damaged, { categories: "values" });
        } catch (error) {
          expect(error).toBeInstanceOf(PretickError);
        }
      }
  });
});
