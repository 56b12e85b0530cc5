import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { example, ROOT, scratchFolder } from "../support/scratch.ts";
import { describeWith, execute } from "../support/tools.ts";

const { PRETICK_PYTHON = "python3", PRETICK_DIST: _, ...ENVIRONMENT } = process.env;
/** It builds and installs as pip does, in a tenth of the time. */
const UV = join(dirname(PRETICK_PYTHON), "uv");

const COMPILE = `
import sys, pretick
assert "site-packages" in pretick.__file__
pretick.compile(sys.argv[1], [[[0.5] * 4] * 16], window="ticks").save("signal.ptk")`;
const RUN = `
import pretick
print(f"{pretick.load('signal.ptk').create_session().run()['odds'].sum():.3f}")`;

/** An empty folder with a new environment, and a way to run that environment's programs there. */
function installed(...what: string[]) {
  const cwd = scratchFolder();
  execute(cwd, UV, "venv", "--python", PRETICK_PYTHON, "venv");
  execute(cwd, UV, "pip", "install", "--python", "venv", ...what);
  return (program: string, args: string[], PATH = ENVIRONMENT.PATH) => {
    const env = { ...ENVIRONMENT, PATH };
    const { stdout, stderr } = spawnSync(join(cwd, "venv/bin", program), args, { cwd, env, encoding: "utf8" });
    return stdout + stderr;
  };
}

describeWith([`${UV} --version`], "the Python package", () => {
  test("is all the set-up, as a wheel that pip builds from the git URL", () => {
    const folder = scratchFolder();
    execute(folder, PRETICK_PYTHON, "-m", "pip", "wheel", "--no-deps", "--no-cache-dir", `git+file://${ROOT}`);
    const [wheel] = readdirSync(folder);
    expect(wheel).toMatch(/^pretick-.*-py3-none-(linux|macosx)_\w+\.whl$/);
    const files = execute(folder, PRETICK_PYTHON, "-m", "zipfile", "--list", wheel);
    expect(files).toMatch(/_js\/node_modules\/koffi\/LICENSE/);
    expect(files).not.toMatch(/node_modules\/(typescript|onnxruntime-node)\/|\.d\.ts /);

    const run = installed(join(folder, wheel));
    expect(run("python", ["-c", COMPILE, example("signal.onnx")])).toBe("");
    expect(run("python", ["-c", RUN], "")).toBe("1.000\n");
    const replay = ["replay", example("binance/pipeline.json"), "--synthetic", "--report", "r.html"];
    expect(run("pretick", replay)).toContain("SYNTHETIC");
    expect(run("pretick", ["serve", "missing.onnx"])).toMatch(/^pretick: .*missing\.onnx/);
    expect(run("pretick", ["--version"], "")).toContain("there is no `node` on the PATH. Install it from");
  });

  test("can be installed from its own folder", () => {
    const run = installed("--no-deps", join(ROOT, "python"), "numpy");
    expect(run("pretick", ["build", example("signal.onnx"), "-o", "signal.ptk"])).toContain("wrote");
    expect(run("python", ["-c", RUN], "")).toBe("1.000\n");
  });
});

test("both descriptions of the Python package agree, and have the npm package's version", () => {
  const read = (file: string) => readFileSync(join(ROOT, file), "utf8");
  const [root, own] = ["pyproject.toml", "python/pyproject.toml"].map(
    (file) => /\[project\].*?\[tool/s.exec(read(file))?.[0],
  );
  expect(own).toBe(root);
  expect(root).toContain(`version = "${JSON.parse(read("package.json")).version}"`);
});
