// Charts as SVG that stretches without a script: x is a share of the width, and y and all text are in pixels.
// Labels are centred and placed for the least width of each size, so in a wider chart they only move apart.
import { type Html, type HtmlPart, html } from "../../base/page/html.ts";
import { type AxisLabel, FONT, labelRows, textWidth } from "./axes.ts";
import { type Heading, headingText } from "./section.ts";

/** The least width of each size, in pixels. A chart has labels for all, and its style shows those that fit. */
const WIDTHS = { small: 300, medium: 500, large: 1000 } as const;
export type ChartSize = keyof typeof WIDTHS;
const SIZES = Object.keys(WIDTHS) as ChartSize[];
const MARGIN = { top: 38, right: 20, leastLeft: 31, labelGap: 8 } as const;

export const CHART_STYLE = `
.plot { overflow: visible; font: ${FONT.size}px system-ui, sans-serif }
.plot text { fill: var(--faint); text-anchor: middle }
.plot .y text { text-anchor: end }
.plot .title { fill: var(--ink); font-weight: 600 }
.plot .y .title { text-anchor: start; font-size: 13px }
.plot line { stroke: currentColor } .plot circle { fill: currentColor }
.plot .grid { stroke: var(--line) } .plot .zero { stroke: var(--faint) }
.chart { container-type: inline-size; margin: 0; min-width: 0 }
@container (width >= ${WIDTHS.medium}px) { .small { display: none } }
@container (width < ${WIDTHS.medium}px) or (width >= ${WIDTHS.large}px) { .medium { display: none } }
@container (width < ${WIDTHS.large}px) { .large { display: none } }`;

/** Each coordinate runs from 0 to 1, from the bottom left. */
export interface ChartPoint {
  readonly x: number;
  readonly y: number;
}

interface LabelledAxis {
  readonly heading: Heading;
  readonly labels: readonly AxisLabel[];
}

const percent = (share: number): string => `${(100 * share).toFixed(2)}%`;

/** Two axes, and the marks to draw between them. */
export class Chart {
  /** Between the axes, in pixels. */
  readonly plotHeight: number;
  readonly #x: LabelledAxis;
  readonly #y: LabelledAxis;
  readonly #left: number;
  readonly #fileWidth: number | undefined;

  /** With `fileWidth` it is for a file of that width, and else for a page, in which it is as wide as its place. */
  constructor(x: LabelledAxis, y: LabelledAxis, plotHeight: number, fileWidth?: number) {
    this.plotHeight = plotHeight;
    this.#x = x;
    this.#y = y;
    this.#left =
      Math.ceil(Math.max(MARGIN.leastLeft, ...y.labels.map(({ text }) => textWidth(text)))) + MARGIN.labelGap;
    this.#fileWidth = fileWidth;
  }

  get height(): number {
    const rows = Math.max(...this.#sizes().map(({ plotWidth }) => this.#labelRows(plotWidth).length));
    return MARGIN.top + this.plotHeight + (rows + 2) * FONT.lineHeight;
  }

  /** Marks that depend on the room that there is. */
  bySize(draw: (plotWidth: number, size: ChartSize) => HtmlPart): Html[] {
    return this.#sizes().map(({ size, plotWidth }) => html`<g class="${size}">${draw(plotWidth, size)}</g>`);
  }

  line(from: ChartPoint, to: ChartPoint, kind = ""): Html {
    return html`<line class="${kind}" x1="${percent(from.x)}" y1="${this.#down(from.y)}" x2="${percent(to.x)}" y2="${this.#down(to.y)}"/>`;
  }

  dot({ x, y }: ChartPoint, radius: number, tooltip: string): Html {
    return html`<circle cx="${percent(x)}" cy="${this.#down(y)}" r="${radius}"><title>${tooltip}</title></circle>`;
  }

  /** Centred on the point, or so many pixels below it. */
  text({ x, y }: ChartPoint, text: string, kind = "", below = 0): Html {
    return html`<text class="${kind}" x="${percent(x)}" y="${this.#down(y)}" dy="${below + FONT.size / 3}">${text}</text>`;
  }

  render(marks: HtmlPart): Html {
    const content = [this.#axes(), marks];
    if (this.#fileWidth)
      return html`<svg class="plot" x="${this.#left}" width="${this.#sizes()[0].plotWidth}" height="${this.height}">${content}</svg>`;
    const title = `${headingText(this.#y.heading)} against ${headingText(this.#x.heading)}`;
    return html`<figure class="chart"><svg class="plot" role="img" aria-label="${title}" height="${this.height}"
style="margin-left: ${this.#left}px; width: calc(100% - ${this.#left + MARGIN.right}px)">${content}</svg></figure>`;
  }

  #sizes(): { size: ChartSize; plotWidth: number }[] {
    return (this.#fileWidth ? (["large"] as const) : SIZES).map((size) => ({
      size,
      plotWidth: (this.#fileWidth ?? WIDTHS[size]) - this.#left - MARGIN.right,
    }));
  }

  #labelRows(width: number): AxisLabel[][] {
    const inside = ({ at, text }: AxisLabel): boolean =>
      textWidth(text) / 2 <= Math.min(this.#left + at * width, MARGIN.right + (1 - at) * width);
    return labelRows(this.#x.labels.filter(inside), width);
  }

  #down(y: number): string {
    return (MARGIN.top + (1 - y) * this.plotHeight).toFixed(1);
  }

  #axes(): Html {
    const grid = this.#y.labels.map(
      ({ at: y, text }) =>
        html`${this.line({ x: 0, y }, { x: 1, y }, text === "0" ? "zero" : "grid")}<text x="${-MARGIN.labelGap}" y="${this.#down(y)}" dy="${FONT.size / 3}">${text}</text>`,
    );
    const tick = ({ at: x, text }: AxisLabel, row: number): Html =>
      html`${this.line({ x, y: 0 }, { x, y: 1 }, "grid")}${this.text({ x, y: 0 }, text, "", (row + 1) * FONT.lineHeight)}`;
    const below = this.bySize((width) => {
      const rows = this.#labelRows(width);
      const title = headingText(this.#x.heading);
      return [
        rows.map((row, i) => row.map((label) => tick(label, i))),
        this.text({ x: 0.5, y: 0 }, title, "title", (rows.length + 1) * FONT.lineHeight + 2),
      ];
    });
    return html`${below}<g class="y">${grid}<text class="title" x="${-this.#left}" y="14">${headingText(this.#y.heading)}</text></g>`;
  }
}
