// The small parts that the dashboard's views share.
import { formatAge } from "../../base/format.ts";
import { type Html, type HtmlPart, html } from "../../base/page/html.ts";
import { shortId } from "../../edge/internal.ts";
import type { NodeRow } from "../node-rows.ts";
import { CONCERNS, type Concern, type Overview, type ReleaseSummary } from "../summaries.ts";
import { printChoice, type ViewChoice } from "./client/protocol.ts";
import type { NodeHistory, NodeSample } from "./node-history.ts";

export type BadgeTone = "good" | "busy" | "warn" | "bad" | "faint";

/** All that a view is made from. */
export interface ViewInput {
  readonly overview: Overview;
  readonly rows: readonly NodeRow[];
  readonly histories: ReadonlyMap<string, NodeHistory>;
  readonly choice: ViewChoice;
}

/** A rate that is older than this is not shown as the present one. */
const CURRENT_MILLIS = 5000;

export const toneOf = ({ severity }: Pick<Concern, "severity">): BadgeTone => (severity === "fault" ? "bad" : "warn");

export function toneOfRow({ concerns, activity, status }: NodeRow): BadgeTone {
  if (concerns.length > 0) return toneOf(concerns[0]);
  return activity?.isChanging ? "busy" : status?.release ? "good" : "faint";
}

export const badge = (tone: BadgeTone, text: string): Html => html`<span class="badge ${tone}">${text}</span>`;
export const faint = (text: HtmlPart): Html => html`<span class="faint">${text}</span>`;
export const ago = (time: number, now: number): string => `${formatAge(now - time)} ago`;
export const linkTo = (choice: ViewChoice, change: Partial<ViewChoice>): string =>
  `#${printChoice({ ...choice, ...change })}`;

export const nodeLink = (node: string, choice: ViewChoice): Html =>
  html`<a href="${linkTo(choice, { node })}" data-node="${node}">${node}</a>`;

export const releaseTag = (id: string | undefined): Html =>
  id ? html`<code>${shortId(id)}</code>` : faint("no model");

export const describeRelease = ({ id, by = "a removed key", note, rollbackTo }: ReleaseSummary): Html =>
  html`${releaseTag(id)} ${faint([`by ${by}`, rollbackTo && `, back to ${shortId(rollbackTo)}`, note && `: ${note}`])}`;

/** A line for each concern, and one for what the node is doing. */
export function stateLines(row: Pick<NodeRow, "concerns" | "activity">, calm: BadgeTone): Html {
  const { concerns, activity } = row;
  const line = (tone: BadgeTone, label: string, detail?: string): Html =>
    html`<p>${badge(tone, label)} ${faint(detail)}</p>`;
  return html`${concerns.map((concern) => line(toneOf(concern), CONCERNS[concern.kind].label, concern.detail))}${
    activity && line(activity.isChanging ? "busy" : calm, activity.label, activity.detail)
  }`;
}

export const samplesOf = ({ node, status }: NodeRow, { histories }: ViewInput): readonly NodeSample[] =>
  (status && histories.get(node.key)?.samples.get(status.pipeline)) ?? [];

export function currentSample(row: NodeRow, input: ViewInput): NodeSample | undefined {
  const last = samplesOf(row, input).at(-1);
  return last && row.node.present && input.overview.time - last.time < CURRENT_MILLIS ? last : undefined;
}
