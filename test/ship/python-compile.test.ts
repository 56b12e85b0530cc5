import { test } from "vitest";
import { scratchFolder } from "../support/scratch.ts";
import { describeWith } from "../support/tools.ts";
import { PRETICK_PYTHON, runPython } from "./python.ts";

const { PRETICK_TREES = "false" } = process.env;

/** Finds the libraries without the seconds that importing them takes. */
const has = (python: string, ...modules: string[]): string =>
  `${python} -c "import importlib.util, sys; sys.exit(not all(map(importlib.util.find_spec, sys.argv[1:])))" ${modules.join(" ")}`;

describeWith([has(PRETICK_PYTHON, "torch", "onnxscript", "skl2onnx")], "pretick.compile, with PyTorch,", () => {
  test("passes its tests", () => void runPython(scratchFolder(), ["-m", "unittest", "test_compile_torch"]));
});

describeWith([has(PRETICK_TREES, "catboost", "onnx")], "pretick.compile, with the tree libraries,", () => {
  test("passes its tests", () =>
    void runPython(scratchFolder(), ["-m", "unittest", "test_compile_trees"], PRETICK_TREES));
});
