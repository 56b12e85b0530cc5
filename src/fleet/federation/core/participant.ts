import { isDeepStrictEqual } from "node:util";
import { PretickError } from "../../../base/errors.ts";
import type { PrivacyAccountant } from "./accountant.ts";
import { checkUpdate, type Update } from "./aggregation.ts";
import { compress } from "./compression.ts";
import { toText } from "./messages.ts";
import { addNoise, clipTo } from "./noise.ts";
import { type Conversation, type Identity, maskedConversation } from "./secure/participant.ts";
import { checkRound, type Round, type RoundInput } from "./settings.ts";

export interface ParticipantOptions extends Partial<Identity> {
  readonly name: string;
  /** Called at most once. The message of a `PretickError` goes to the coordinator; other errors reject `answer`. */
  readonly train: () => Promise<Update>;
  /** Needed for rounds with noise. A node that has one refuses rounds without. */
  readonly accountant?: PrivacyAccountant;
}

/** The only way from training to a reply. */
async function release(round: Round, { train, accountant }: ParticipantOptions): Promise<Update> {
  const { clip = Infinity, noise } = round.settings;
  const update = await train();
  checkUpdate(update, round);
  const change = clipTo(update.change, clip);
  if (!noise) return { change, weight: update.weight };
  await accountant?.spend(noise);
  // The count of rows is data too, and no noise covers it.
  return { change: addNoise(change, noise * clip), weight: 1 };
}

async function* converse(round: Round, options: ParticipantOptions): Conversation {
  const { name, sign, verify, accountant } = options;
  const { noise, secure } = round.settings;
  if (accountant && !noise) throw new PretickError("it has a privacy budget, and this round adds no noise");
  if (noise && !accountant)
    throw new PretickError("this round adds noise, and the node has no privacy budget: give it one, as with --epsilon");
  if (noise) accountant?.check(noise);
  if (secure) {
    if (!sign || !verify) throw new PretickError("it has no signing keys for secure aggregation");
    return yield* maskedConversation(round, name, { sign, verify }, () => release(round, options));
  }
  yield { next: "update" };
  const { change, weight } = await release(round, options);
  yield { reply: { change: toText(compress(change, round.settings)), weight } };
}

/** One node's part in one round. It takes each step once and in order, which is what keeps its secrets. */
export class Participant {
  private readonly conversation: Conversation;
  private readonly answered = new Map<string, { request: unknown; reply: unknown }>();
  private turn?: Awaited<ReturnType<Conversation["next"]>>;
  private queue: Promise<unknown> = Promise.resolve();

  constructor(round: RoundInput, options: ParticipantOptions) {
    this.conversation = converse(checkRound(round), options);
  }

  /** The reply to a request, or `{ refused }` with the reason. A request that is delivered again gets the same reply. */
  answer(step: string, request: unknown): Promise<unknown> {
    const reply = this.queue.then(() => this.take(step, request));
    this.queue = reply.catch(() => {});
    return reply.catch((error) => {
      if (error instanceof PretickError) return { refused: error.message };
      throw error;
    });
  }

  private async take(step: string, request: unknown): Promise<unknown> {
    const earlier = this.answered.get(step);
    if (earlier && isDeepStrictEqual(earlier.request, request)) return earlier.reply;
    if (earlier) throw new PretickError("it has answered another request for this step");
    this.turn ??= await this.conversation.next();
    if (this.turn.done) throw new PretickError("it has left this round");
    if (this.turn.value.next !== step) throw new PretickError("this step is out of order");
    // If the step throws, the conversation is over, and the next call finds that.
    this.turn = undefined;
    this.turn = await this.conversation.next(request);
    const reply = this.turn.value?.reply;
    this.answered.set(step, { request, reply });
    return reply;
  }
}
