import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

/** These install the package as a user would, which takes the npm registry and half a minute. */
const PACKAGE_TESTS = "test/package/**/*.test.ts";
/** These need the Python libraries in docs/recipes/requirements.txt. */
const RECIPE_TESTS = "test/recipes/**/*.test.ts";
/** These download language models. */
const GENERATE_TESTS = "test/generate/hub/**/*.test.ts";
/** These run the manual's examples, whose servers listen on their usual ports. */
const DOCS_TESTS = "test/docs/**/*.test.ts";
/** These take long: they build many models or large ones, run other toolchains, or wait for servers. */
const LONG_TESTS = [
  "test/{cuda,edge,fleet,fpga,quantize,released,ship}/**/*.test.ts",
  "test/cli/{commands,many-rows,reports,streaming}.test.ts",
  "test/compiler/{elementwise,precision,random-graphs,sanitizer,scaling,threads,tune}.test.ts",
  "test/federation/oracles.test.ts",
  "test/generate/{generator,loading,network,settings}.test.ts",
  "test/market/formulas/{examples,long-runs,random}.test.ts",
  "test/market/{replay,sampling,study}.test.ts",
  "test/onnx/{conformance,fuzz,models,onnxruntime-files,reported,scikit-learn}.test.ts",
  "test/server/{serve,triton}.test.ts",
  "test/stream/{models,random-streams}.test.ts",
  "test/train/{command,gradients,pytorch}.test.ts",
  "test/trees/{catboost,kernels,libraries,newest}.test.ts",
  "test/wasm/browser.test.ts",
  "test/zoo.test.ts",
];

/** The other projects' files take minutes each, so none may start last. */
class SlowFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const isShort = ({ project }: TestSpecification): number => Number(["quick", "long"].includes(project.name));
    return (await super.sort(files)).sort((a, b) => isShort(a) - isShort(b));
  }
}

export default defineConfig({
  test: {
    globalSetup: ["test/support/temporary-cache.ts", "test/support/build.ts"],
    testTimeout: 120_000,
    hookTimeout: 120_000,
    // Many tests wait for servers, so one more worker keeps the cores busy.
    maxWorkers: availableParallelism() + 1,
    sequence: { sequencer: SlowFirst },
    execArgv: ["--expose-gc"],
    projects: [
      {
        extends: true,
        test: {
          name: "quick",
          include: ["test/**/*.test.ts"],
          exclude: [...LONG_TESTS, PACKAGE_TESTS, RECIPE_TESTS, GENERATE_TESTS, DOCS_TESTS],
        },
      },
      { extends: true, test: { name: "long", include: LONG_TESTS, testTimeout: 300_000 } },
      { extends: true, test: { name: "package", include: [PACKAGE_TESTS], testTimeout: 400_000 } },
      { extends: true, test: { name: "recipes", include: [RECIPE_TESTS], testTimeout: 300_000 } },
      { extends: true, test: { name: "docs", include: [DOCS_TESTS], testTimeout: 300_000 } },
      { extends: true, test: { name: "generate", include: [GENERATE_TESTS], testTimeout: 400_000 } },
    ],
  },
});
