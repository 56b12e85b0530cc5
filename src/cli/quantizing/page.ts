import { type Html, html } from "../../base/page/html.ts";
import type { Measured, QuantizeReport } from "../../quantize/report.ts";
import { noticeHtml, reportPage, sectionHtml } from "../report/page.ts";
import { cellText, type ReportColumn } from "../report/section.ts";
import { formatPercent } from "../terminal.ts";
import { FRONTIER_STYLE, frontierFigure } from "./frontier.ts";
import { ERROR, FLIPPED, LATENCY, SIZE } from "./measures.ts";
import { layersSection, variantsSection } from "./sections.ts";

const CHART_LEAD =
  "Each dot is a mix of formats that was compiled and measured. Lower is faster, and further left is more exact.";

function tilesOf({ before, maxError }: QuantizeReport, chosen: Measured): Html {
  const tile = ({ name, cell }: ReportColumn<Measured>, remark = `was ${cellText(cell(before))}`): Html =>
    html`<div class="card"><dt>${name}</dt><dd>${cellText(cell(chosen))}<small>${remark}</small></dd></div>`;
  const tiles = [
    tile(LATENCY),
    tile(SIZE),
    tile(ERROR, `the budget is ${formatPercent(maxError)}`),
    tile(FLIPPED, "of all decisions"),
  ];
  return html`<dl class="tiles">${tiles}</dl>`;
}

export const quantizePage = (model: string, report: QuantizeReport, verdict: string): string =>
  reportPage({
    title: "The cost of lower precision",
    files: [model],
    style: FRONTIER_STYLE,
    body: [
      noticeHtml(verdict, report.after ? "good" : "warn"),
      report.after && tilesOf(report, report.after),
      sectionHtml({ ...variantsSection(report), lead: [CHART_LEAD] }, frontierFigure(report)),
      report.layers.length > 0 && sectionHtml(layersSection(report)),
    ],
  });
