// What a model's files say about choosing tokens, read as `transformers` reads it.
import { z } from "zod";
import { PretickError } from "../../base/errors.ts";
import { parseAs } from "./folder.ts";

const TOKENS = z.array(z.int().nonnegative());
const COUNT = z.int().nonnegative().nullish();

const HONOURED = z.object({
  do_sample: z.boolean().nullish(),
  temperature: z.number().min(0).max(100).nullish(),
  top_k: COUNT,
  top_p: z.number().positive().max(1).nullish(),
  max_new_tokens: COUNT,
  max_length: COUNT,
  min_new_tokens: COUNT,
  min_length: COUNT,
  stop_strings: z.union([z.string().min(1), z.array(z.string().min(1))]).nullish(),
  repetition_penalty: z.number().positive().nullish(),
  no_repeat_ngram_size: COUNT,
  bad_words_ids: z.array(TOKENS.min(1)).nullish(),
  suppress_tokens: TOKENS.nullish(),
  begin_suppress_tokens: TOKENS.nullish(),
});

/** Settings that we lack, each with the value that switches it off, as null does. */
const LACKED = {
  num_beams: 1,
  num_beam_groups: 1,
  num_return_sequences: 1,
  penalty_alpha: 0,
  dola_layers: null,
  constraints: null,
  force_words_ids: null,
  guidance_scale: 1,
  sequence_bias: null,
  encoder_repetition_penalty: 1,
  encoder_no_repeat_ngram_size: 0,
  forced_bos_token_id: null,
  forced_eos_token_id: null,
  exponential_decay_length_penalty: null,
  token_healing: false,
  watermarking_config: null,
  max_time: null,
};
const LACKED_IN_SAMPLING = { min_p: 0, top_h: null, typical_p: 1, epsilon_cutoff: 0, eta_cutoff: 0 };

export interface Generation extends z.infer<typeof HONOURED> {
  /** Refuses the settings that only a sampled text would miss. */
  requireSampling(): void;
}

export function generationOf(settings: Readonly<Record<string, unknown>>, what: string): Generation {
  const refuseAny = (lacked: object, remedy: string): void => {
    const [name] = Object.entries(lacked).find(([key, off]) => (settings[key] ?? off) !== off) ?? [];
    if (name) throw new PretickError(`${what} has an unsupported ${name}, which would change the text: ${remedy}`);
  };
  refuseAny(LACKED, "remove it from a copy of the model's folder");
  return {
    ...parseAs(HONOURED, settings, what),
    requireSampling: () => refuseAny(LACKED_IN_SAMPLING, "remove it, or ask for a temperature of 0"),
  };
}
