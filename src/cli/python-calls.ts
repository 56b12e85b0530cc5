// What the Python module asks of the compiler. Its argument names a call, whose request and report are JSON on the
// standard streams. The request's folder holds the model, and gets the bundle. See python/pretick/_source.py.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { PretickError } from "../base/errors.ts";
import { INSTRUCTION_SETS, type InstructionSet } from "../base/machine.ts";
import { sizeOf } from "../base/tensor.ts";
import { buildGraph, readModel } from "../compiler/build.ts";
import { compile } from "../compiler/compile.ts";
import type { DescribedGraph } from "../compiler/describe.ts";
import { saveKeptLibrary, saveLibrary } from "../compiler/library.ts";
import type { CompileOptions } from "../compiler/options.ts";
import { openModelFile } from "../compiler/source.ts";
import { Ops } from "../graph/ops.ts";
import { streamFeeder } from "../measure/feeding.ts";
import type { QuantizeOptions } from "../quantize/quantize.ts";
import { decodeBundle, isBundle } from "../runtime/bundle.ts";
import { saveBundle } from "../runtime/files.ts";
import type { Model } from "../runtime/model.ts";
import { EXIT, report, showProgress } from "./terminal.ts";

interface Request extends Pick<QuantizeOptions, "maxError" | "precision" | "prune"> {
  readonly folder: string;
  readonly options: CompileOptions;
  readonly targets?: readonly InstructionSet[];
  /** The file of samples to quantize on, which may be one in the folder. */
  readonly data: string;
  /** The folder of a C library, and what its names begin with. */
  readonly library: string;
  readonly prefix?: string;
  /** Those of the object that the model was exported from. */
  readonly classes?: DescribedGraph["classes"];
}

const hasPreprocessing = ({ folder }: Request): boolean => existsSync(join(folder, "preprocessing"));

/** The model's graph. The steps of a scikit-learn pipeline that come before a booster are a file of their own. */
async function graphOf(request: Request): Promise<DescribedGraph> {
  const { folder, options } = request;
  const { graph } = await readModel(openModelFile(join(folder, "model")), { predict: true, ...options });
  if (!hasPreprocessing(request)) return graph;
  const { graph: first } = await readModel(openModelFile(join(folder, "preprocessing")), { batch: options.batch });
  const [[rows], [{ dtype, shape }]] = [first.outputs, graph.inputs];
  if (sizeOf(rows.shape) !== sizeOf(shape))
    throw new PretickError(`the pipeline makes ${rows.shape.at(-1)} features, and its last step takes ${shape.at(-1)}`);
  const ops = new Ops();
  const outputs = ops.inline(graph, [ops.cast(ops.reshape(rows, shape), dtype)]);
  return { ...first, outputs, outputNames: graph.outputNames };
}

/** The model's file has only scores. Its classes are added to the bundle, so that the cache need not know of them. */
async function addClasses({ folder, classes }: Request): Promise<void> {
  const bundle = join(folder, "bundle");
  if (!classes || !existsSync(bundle)) return;
  const artifacts = decodeBundle(readFileSync(bundle));
  await saveBundle(
    bundle,
    artifacts.map((artifact) => ({ ...artifact, manifest: { ...artifact.manifest, classes } })),
  );
}

async function build(request: Request): Promise<object> {
  const { folder, targets } = request;
  // Python cannot run WebAssembly, which would otherwise stand in for a missing C compiler.
  const options: CompileOptions = { backend: "native", predict: true, onProgress: showProgress, ...request.options };
  const bundle = join(folder, "bundle");
  if (targets || hasPreprocessing(request))
    await saveBundle(bundle, (await buildGraph(await graphOf(request), options, targets)).artifacts);
  else await (await compile(join(folder, "model"), options)).save(bundle);
  await addClasses(request);
  return {};
}

async function library(request: Request): Promise<object> {
  const { options, library: folder, prefix: name, targets } = request;
  const model = readFileSync(join(request.folder, "model"));
  if (isBundle(model)) return saveKeptLibrary(folder, model, { name, targets });
  const graph = await graphOf(request);
  const { classes = graph.classes } = request;
  return {
    files: await saveLibrary(
      folder,
      { ...graph, classes },
      { predict: true, onProgress: showProgress, ...options, name, targets },
    ),
  };
}

async function quantize(request: Request): Promise<object> {
  const { folder, options, targets, data: path, maxError, precision, prune } = request;
  const [search, { readSamples }] = await Promise.all([import("../quantize/quantize.ts"), import("./data/read.ts")]);
  const data = async (exact: Model): Promise<Pick<QuantizeOptions, "data">> => ({
    data: readSamples(
      path || join(folder, "data.npz"),
      exact.explain().stream ? streamFeeder(exact, {}).takes : exact.inputs,
      { model: join(folder, "model") },
    ),
  });
  const asked = { ...options, data, maxError, precision, prune, onProgress: showProgress };
  const result = await search.quantize(join(folder, "model"), asked);
  if (result.model) await result.save(join(folder, "bundle"), targets);
  await addClasses(request);
  return result.report;
}

const CALLS: Readonly<Record<string, (request: Request) => Promise<object>>> = { build, library, quantize };

try {
  const request = (await json(process.stdin)) as Request;
  const unknown = request.targets?.find((target) => !Object.hasOwn(INSTRUCTION_SETS, target));
  if (unknown !== undefined)
    throw new PretickError(`there is no target "${unknown}"; choose from ${Object.keys(INSTRUCTION_SETS).join(", ")}`);
  report(await CALLS[process.argv[2]](request), true, () => []);
} catch (error) {
  const isUsers = error instanceof PretickError || (error instanceof Error && "syscall" in error);
  console.error("pretick:", ...(isUsers ? [error.message] : ["this is a bug in Pretick, please report it\n", error]));
  process.exitCode = isUsers ? EXIT.badInput : EXIT.bug;
}
