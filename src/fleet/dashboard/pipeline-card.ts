import { formatCount } from "../../base/format.ts";
import { type Html, html } from "../../base/page/html.ts";
import { describeStage } from "../attention.ts";
import type { NodeRow } from "../node-rows.ts";
import { STAGES } from "../rollout/order.ts";
import { CONCERNS, type PipelineOverview, type RoundOutcome, type RoundSummary } from "../summaries.ts";
import {
  ago,
  type BadgeTone,
  badge,
  describeRelease,
  faint,
  linkTo,
  releaseTag,
  toneOfRow,
  type ViewInput,
} from "./marks.ts";

const SHOWN_ROUNDS = 5;
/** With more nodes, their squares are smaller. */
const MOST_LARGE_SQUARES = 100;

type CountedRollout = NonNullable<PipelineOverview["rollout"]>;

const ROUND_TONES: Readonly<Record<RoundOutcome, BadgeTone>> = {
  training: "busy",
  "on trial": "busy",
  adopted: "good",
  failed: "warn",
  abandoned: "warn",
  declined: "faint",
  "not adopted": "faint",
  unknown: "faint",
};

function toneOfRollout({ stage, underWay }: CountedRollout): BadgeTone {
  if (underWay) return "busy";
  return stage === "done" ? "good" : stage === "declined" ? "faint" : stage === "aborted" ? "bad" : "warn";
}

function stageStep(name: CountedRollout["ran"][number], rollout: CountedRollout): Html {
  const { stage, ran, endedIn, underWay, expired, count } = rollout;
  const step = (tone: BadgeTone, label: string, share: number): Html =>
    html`<li class="${tone}"><progress value="${share}" aria-label="${name}"></progress><b>${name}</b> <span>${label}</span></li>`;
  if (!ran.includes(name)) {
    const isPassedOver = ran.some((other) => STAGES.indexOf(other) > STAGES.indexOf(name));
    return step("faint", isPassedOver ? "skipped" : underWay ? "" : "not reached", 0);
  }
  if (stage === "done" || name !== ran.at(-1)) return step("good", "passed", 1);
  if (!underWay) return step(toneOfRollout(rollout), expired ? "expired" : endedIn ? stage : "entered", 1);
  const { passed, declined, nodes } = count;
  return step(
    "busy",
    `${formatCount(passed.length)} of ${formatCount(nodes)} passed`,
    (passed.length + declined) / nodes,
  );
}

function rolloutPanel(rollout: CountedRollout, now: number): Html {
  const { ran, reason, since, release, underWay, count } = rollout;
  return html`<h3>${underWay ? "Rollout" : "Last rollout"}</h3>
    <p>${badge(toneOfRollout(rollout), describeStage(rollout))} ${describeRelease(release)} ${faint(`· ${ago(since, now)}`)}</p>
    ${ran.length > 0 && html`<ol class="stages">${STAGES.map((name) => stageStep(name, rollout))}</ol>`}
    <p class="faint">${underWay ? count.waiting : reason}</p>`;
}

function roundItem(round: RoundSummary, pipeline: string, now: number): Html {
  const { number, why, started, included, leftOut, failure, release, outcome } = round;
  const nodes = release && `${formatCount(included.length)} of ${formatCount(included.length + leftOut.length)} nodes`;
  const absent = leftOut.slice(0, 1).map(({ node, reason }) => `left out ${node}: ${reason}`);
  const facts = [ago(started, now), why, nodes, ...absent, failure].filter(Boolean).join(" · ");
  return html`<li id="round-${number}-${pipeline}"><b>${number}</b><span>${badge(ROUND_TONES[outcome], outcome)}</span><span>${outcome === "adopted" && releaseTag(release)} ${faint(facts)}</span></li>`;
}

/** The table has the same links, so the keyboard passes over these. */
function square(row: NodeRow, { choice }: ViewInput): Html {
  const { node } = row.node;
  const state = row.concerns.map(({ kind }) => CONCERNS[kind].label).join(", ") || row.activity?.label;
  return html`<a class="${toneOfRow(row)}" href="${linkTo(choice, { node })}" title="${node}: ${state}" tabindex="-1"></a>`;
}

export function pipelineCard({ pipeline, stable, rollout, rounds }: PipelineOverview, input: ViewInput): Html {
  const now = input.overview.time;
  const rows = input.rows.filter(({ node, status }) => node.enrolled && status?.pipeline === pipeline);
  const onStable = rows.filter(({ node, status }) => node.present && status?.release === stable?.id).length;
  return html`<section class="card" id="pipeline-${pipeline}">
    <div class="heading"><h2>${pipeline}</h2>${faint(stable && `${formatCount(onStable)} of ${formatCount(rows.length)} on the stable release`)}</div>
    <p>${stable ? html`${faint("stable")} ${describeRelease(stable)}` : faint("No release is stable yet.")}</p>
    <div class="map ${rows.length > MOST_LARGE_SQUARES && "dense"}">${rows.map((row) => square(row, input))}</div>
    <div>${rollout && rolloutPanel(rollout, now)}</div>
    <div>${rounds.length > 0 && html`<h3>Federated rounds</h3><ol class="rounds">${rounds.slice(0, SHOWN_ROUNDS).map((round) => roundItem(round, pipeline, now))}</ol>`}</div>
  </section>`;
}
