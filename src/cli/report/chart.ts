// Charts as SVG that stretches without a script: x is a share of the width, and y and all text are in pixels.
// Labels are centred and placed for the narrowest chart, so in a wider one they only move apart.
import { type Html, type HtmlPart, html } from "../../base/page/html.ts";
import { type AxisLabel, FONT, labelRows, textWidth } from "./axes.ts";
import { type Heading, headingText } from "./section.ts";

/** The least widths of a chart, in pixels, on a phone and on anything larger. */
const WIDTHS = { narrow: 300, wide: 500 } as const;
const MARGIN = { top: 34, right: 20, labelGap: 8 } as const;

export const CHART_STYLE = `
.plot { overflow: visible; font: ${FONT.size}px system-ui, sans-serif }
.plot text { fill: var(--faint); text-anchor: middle }
.plot .y text { text-anchor: end }
.plot .title { fill: var(--ink); font-weight: 600 }
.plot .y .title { text-anchor: start; font-size: 13px }
.plot line { stroke: currentColor } .plot circle { fill: currentColor }
.plot .grid { stroke: var(--line) } .plot .zero { stroke: var(--faint) }
.chart { container-type: inline-size; margin: 0; min-width: 0 }
.plot .narrow { display: none }
@container (width < ${WIDTHS.wide}px) { .plot .narrow { display: inline } .plot .wide { display: none } }`;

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
  readonly #rows: readonly (readonly [size: string, rows: AxisLabel[][]])[];

  constructor(x: LabelledAxis, y: LabelledAxis, plotHeight: number) {
    this.plotHeight = plotHeight;
    this.#x = x;
    this.#y = y;
    this.#left = Math.ceil(Math.max(...y.labels.map(({ text }) => textWidth(text)))) + MARGIN.labelGap;
    this.#rows = Object.entries(WIDTHS).map(([size, whole]) => {
      const width = this.#plotWidth(whole);
      const inside = ({ at, text }: AxisLabel): boolean =>
        textWidth(text) / 2 <= Math.min(this.#left + at * width, MARGIN.right + (1 - at) * width);
      return [size, labelRows(x.labels.filter(inside), width)];
    });
  }

  get leastPlotWidth(): number {
    return this.#plotWidth(WIDTHS.narrow);
  }

  get height(): number {
    const rows = Math.max(...this.#rows.map(([, rows]) => rows.length));
    return MARGIN.top + this.plotHeight + (rows + 2) * FONT.lineHeight;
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

  /** For a page, in which it is as wide as its place. */
  figure(marks: HtmlPart): Html {
    const title = `${headingText(this.#y.heading)} against ${headingText(this.#x.heading)}`;
    return html`<figure class="chart"><svg class="plot" role="img" aria-label="${title}" height="${this.height}"
style="margin-left: ${this.#left}px; width: calc(100% - ${this.#left + MARGIN.right}px)">${this.#axes()}${marks}</svg></figure>`;
  }

  /** For a place of this width inside another SVG. */
  nested(width: number, marks: HtmlPart): Html {
    return html`<svg class="plot" x="${this.#left}" width="${this.#plotWidth(width)}" height="${this.height}">${this.#axes()}${marks}</svg>`;
  }

  #plotWidth(whole: number): number {
    return whole - this.#left - MARGIN.right;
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
    const ticks = this.#rows.map(
      ([size, rows]) => html`<g class="${size}">${rows.map((row, i) => row.map((label) => tick(label, i)))}</g>`,
    );
    return html`${ticks}<text class="title" x="50%" y="${this.height - 8}">${headingText(this.#x.heading)}</text>
<g class="y">${grid}<text class="title" x="${-this.#left}" y="14">${headingText(this.#y.heading)}</text></g>`;
  }
}
