import { Template } from "@huggingface/jinja";
import { Tokenizer as Library } from "@huggingface/tokenizers";
import { PretickError } from "../../base/errors.ts";
import { reading } from "../../runtime/files.ts";
import { isRecord } from "../../runtime/values.ts";
import { FILES, readJson, readText, refuseMissing } from "./folder.ts";

export interface Message {
  readonly role: string;
  readonly content: string;
}

/** Text, a conversation for the model's chat template, or tokens. */
export type Prompt = string | readonly Message[] | readonly number[];

/** Put inside a special token's spelling while a conversation is rendered. Unicode keeps it for such private use. */
const BREAK = "\uFDD0";

export class Tokenizer {
  readonly #model: string;
  readonly #library: Library;
  readonly #config: Record<string, unknown>;
  readonly #chatTemplate: unknown;

  constructor(folder: string, model: string) {
    const definition = readJson(folder, FILES.tokenizer) ?? refuseMissing(model, FILES.tokenizer);
    this.#model = model;
    this.#config = readJson(folder, FILES.tokenizerConfig) ?? {};
    this.#library = reading(`the tokenizer of ${model}`, () => new Library(definition, this.#config));
    const given = readText(folder, FILES.chatTemplate) ?? this.#config.chat_template;
    this.#chatTemplate = Array.isArray(given) ? given.find((each) => each?.name === "default")?.template : given;
  }

  get hasChatTemplate(): boolean {
    return typeof this.#chatTemplate === "string";
  }

  encode(prompt: Prompt): number[] {
    if (typeof prompt === "string") return this.#library.encode(prompt).ids;
    if (Array.isArray(prompt) && prompt.every(Number.isInteger)) return [...prompt];
    if (Array.isArray(prompt) && prompt.every((each) => isRecord(each) && isMessage(each)))
      return this.#encodeChat(prompt);
    throw new PretickError("a prompt is a string, a list of { role, content } strings, or a list of tokens");
  }

  decode(tokens: readonly number[]): string {
    const known = tokens.filter((token) => this.#library.id_to_token(token) !== undefined);
    const options = { skip_special_tokens: true, clean_up_tokenization_spaces: false };
    return known.length > 0 ? this.#library.decode(known, options) : "";
  }

  /** The token that the tokenizer's config names, such as its `eos_token`. */
  tokenFor(role: string): number | undefined {
    return this.#library.token_to_id(this.#spelling(role) ?? "");
  }

  /** The first of `count` tokens that the two spell differently, in words. */
  differenceFrom(other: Tokenizer, count: number): string | undefined {
    for (let token = 0; token < count; token++) {
      const [ours, theirs] = [this, other].map((each) => each.#library.id_to_token(token));
      if (ours !== theirs)
        return `token ${token} is ${JSON.stringify(ours)} in one and ${JSON.stringify(theirs)} in the other`;
    }
    return undefined;
  }

  #spelling(role: string): string | undefined {
    const token = this.#config[role];
    const text = isRecord(token) ? token.content : token;
    return typeof text === "string" ? text : undefined;
  }

  /** A message that spells a special token stays text, so it cannot end its turn and speak as another role. */
  #encodeChat(messages: readonly Message[]): number[] {
    const template = this.#chatTemplate;
    if (typeof template !== "string") throw new PretickError(`${this.#model} has no chat template: give it plain text`);
    const specials = [...this.#library.get_added_tokens_decoder().values()].filter(({ special }) => special);
    const defuse = (text: string): string =>
      specials.reduce(
        (safe, { content }) => safe.replaceAll(content, () => content.replace(/^./su, `$&${BREAK}`)),
        text,
      );
    const context = {
      messages: messages.map(({ role, content }) => ({ role: defuse(role), content: defuse(content) })),
      add_generation_prompt: true,
      bos_token: this.#spelling("bos_token"),
      eos_token: this.#spelling("eos_token"),
    };
    const text = reading(`these messages with the chat template of ${this.#model}`, () =>
      new Template(template).render(context),
    );
    return text.split(BREAK).flatMap((part) => this.#library.encode(part, { add_special_tokens: false }).ids);
  }
}

const isMessage = ({ role, content }: Record<string, unknown>): boolean =>
  typeof role === "string" && typeof content === "string";
