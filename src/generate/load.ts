import { PretickError } from "../base/errors.ts";
import { usableCpus } from "../runtime/cpu-quota.ts";
import { checkAgainst } from "../runtime/options.ts";
import { show } from "../runtime/values.ts";
import { Decoder } from "./decoding/decoder.ts";
import { modelDraft, ngramDraft, selfDraft } from "./decoding/drafts.ts";
import { TextGenerator } from "./generator.ts";
import { WeightFiles } from "./model/checkpoint.ts";
import { locateModel } from "./model/hub.ts";
import { loadNetworks, type NetworkSpec } from "./network/load.ts";
import { MOST_ROWS, type NetworkPrecision, PRECISIONS } from "./network/plan.ts";
import { GENERATOR_RULES, type GeneratorOptions } from "./options.ts";

const DEFAULT_CONTEXT = 8192;
/** A few cores saturate the memory bandwidth, so more do not help. */
const DEFAULT_THREADS = 4;

/** Each number of rows takes time to compile, so a network has those that its part needs. */
const ROW_COUNTS = {
  plain: [1, 8, MOST_ROWS],
  verifying: [1, 2, 4, 6, 8, 16, MOST_ROWS],
  drafting: [1, 2, MOST_ROWS],
  selfDrafting: [1, MOST_ROWS],
};

function specOf(
  checkpoint: WeightFiles,
  precision: NetworkPrecision,
  context: number,
  rowCounts: readonly number[],
): NetworkSpec {
  return { checkpoint, plan: { architecture: checkpoint.architecture, precision, context, rowCounts } };
}

function targetOf(checkpoint: WeightFiles, options: GeneratorOptions): NetworkSpec {
  const { positions } = checkpoint.architecture;
  const { precision = checkpoint.isBfloat16 ? "bfloat16" : "float32", context = Math.min(positions, DEFAULT_CONTEXT) } =
    options;
  if (context > positions)
    throw new PretickError(`${checkpoint.name} has a context of at most ${positions} tokens, not ${context}`);
  return specOf(checkpoint, precision, context, options.draft ? ROW_COUNTS.verifying : ROW_COUNTS.plain);
}

function coarser({ checkpoint, plan }: NetworkSpec, precision: NetworkPrecision): NetworkSpec {
  if (PRECISIONS.indexOf(precision) <= PRECISIONS.indexOf(plan.precision))
    throw new PretickError(`a draft in ${precision} is no quicker than a model in ${plan.precision}: try ngram`);
  return specOf(checkpoint, precision, plan.context, ROW_COUNTS.selfDrafting);
}

/** Its errors cost only time, so it runs in int8. */
function smaller({ checkpoint: target, plan }: NetworkSpec, draft: WeightFiles): NetworkSpec {
  const [ours, theirs] = [target, draft].map(({ architecture }) => architecture.vocabulary);
  const difference =
    ours === theirs ? target.tokenizer.differenceFrom(draft.tokenizer, ours) : `they have ${ours} and ${theirs} tokens`;
  if (difference)
    throw new PretickError(
      `${target.name} and the draft ${draft.name} have different tokenizers: ${difference}. The drafts int4 and ngram suit any model`,
    );
  return specOf(draft, "int8", Math.min(plan.context, draft.architecture.positions), ROW_COUNTS.drafting);
}

/** Loads a GPT-2 or Llama model by its Hugging Face name, or from a folder of safetensors. */
export async function loadGenerator(model: string, options: GeneratorOptions = {}): Promise<TextGenerator> {
  if (typeof model !== "string")
    throw new PretickError(`a model is a Hugging Face name or a folder, not ${show(model)}`);
  checkAgainst(GENERATOR_RULES, options);
  const { draft, threads = Math.min(usableCpus(), DEFAULT_THREADS), onProgress } = options;
  const cleanUps: (() => void)[] = [];
  const unload = (): void => {
    for (const cleanUp of cleanUps) cleanUp();
  };
  const open = async (name: string): Promise<WeightFiles> => {
    const checkpoint = new WeightFiles(await locateModel(name, onProgress), name);
    cleanUps.push(() => checkpoint.tensors.close());
    return checkpoint;
  };
  try {
    const all = [targetOf(await open(model), options)];
    const isSelf = draft === "int4" || draft === "int8";
    if (draft && draft !== "ngram") all.push(isSelf ? coarser(all[0], draft) : smaller(all[0], await open(draft)));
    const loaded = await loadNetworks(all, { ...options, threads });
    cleanUps.push(loaded.unload);
    const [target, second] = loaded.networks;
    const drafter = draft === "ngram" ? ngramDraft : second && (isSelf ? selfDraft : modelDraft)(second);
    return new TextGenerator(new Decoder(target, drafter), unload);
  } catch (error) {
    unload();
    throw error;
  }
}
