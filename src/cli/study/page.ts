import type { Html } from "../../base/page/html.ts";
import type { Study } from "../../market/replay/study.ts";
import { noticeHtml, reportPage, sectionHtml } from "../report/page.ts";
import { BASELINE_STYLE, type ChartLine, LINES_STYLE, latencyCharts, pipelineStyle } from "./charts.ts";
import { BASELINE } from "./measures.ts";
import { comparisonSection, latenciesOf, SYNTHETIC_WARNING, studySection, sweepSections } from "./sections.ts";

const lineOf = ({ name, latencies }: Study, index: number): ChartLine => ({
  name,
  style: pipelineStyle(index),
  outcomes: latencies,
});

function studyHtml(study: Study, index: number): Html[] {
  const { latencies } = study;
  const baseline = { name: BASELINE.name, style: BASELINE_STYLE, outcomes: latencies.map(({ baseline }) => baseline) };
  return [
    sectionHtml(studySection(study), latencyCharts(latencies, [lineOf(study, index), baseline])),
    ...sweepSections(study).map((section) => sectionHtml(section)),
  ];
}

/** `files` are the recordings that were played: none for the generated feed. */
export const studyPage = (files: readonly string[], studies: readonly Study[]): string =>
  reportPage({
    title: "The cost of latency",
    files,
    style: LINES_STYLE,
    body: [
      files.length === 0 && noticeHtml(SYNTHETIC_WARNING),
      studies.length > 1 &&
        sectionHtml(comparisonSection(studies), latencyCharts(latenciesOf(studies), studies.map(lineOf))),
      studies.map(studyHtml),
    ],
  });
