// Finds what makes a page hard to read, from the boxes that Chromium gives its text.
import { type Browser, chromium, type Page } from "playwright-core";
import { ROOT } from "./scratch.ts";
import { execute } from "./tools.ts";

export const launchChromium = (): Promise<Browser> =>
  chromium.launch({
    executablePath: execute(ROOT, "sh", "-c", "command -v chromium").trim(),
    args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
  });

interface TextBox {
  readonly text: string;
  readonly left: number;
  readonly right: number;
  readonly top: number;
  readonly bottom: number;
}

const boxesOf = async (page: Page, selector: string): Promise<TextBox[]> =>
  (
    await page.$$eval(selector, (all) =>
      all.map((one) => ({ text: one.textContent, ...one.getBoundingClientRect().toJSON() })),
    )
  ).filter(({ width }) => width > 0);

/** A page wider than its window, and labels of charts that overlap or leave their chart. */
export async function layoutFaults(page: Page): Promise<string[]> {
  const spare = await page.$eval(":root", (root) => root.clientWidth - root.scrollWidth);
  const [labels, charts] = [await boxesOf(page, "svg text"), await boxesOf(page, "figure, svg:root")];
  const overlap = (a: TextBox, b: TextBox) =>
    a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const holds = (a: TextBox, b: TextBox) =>
    a.left <= b.left + 1 && b.right <= a.right + 1 && a.top <= b.top + 1 && b.bottom <= a.bottom + 1;
  return [
    ...(spare < 0 ? [`the page is ${-spare} px too wide`] : []),
    ...labels.flatMap((a, i) =>
      labels.slice(i + 1).flatMap((b) => (overlap(a, b) ? `${a.text} overlaps ${b.text}` : [])),
    ),
    ...labels.flatMap((label) =>
      charts.some((chart) => holds(chart, label)) ? [] : `${label.text} is outside its chart`,
    ),
  ];
}

/** The lowest ratio of contrast, as WCAG defines it, between any text and the page or a card. */
export async function leastContrast(page: Page): Promise<number> {
  const luminances = async (selector: string, property: string): Promise<number[]> => {
    const colours: string[] = await page.$$eval(
      selector,
      (all, name) => all.map((one) => one.ownerDocument.defaultView.getComputedStyle(one).getPropertyValue(name)),
      property,
    );
    return [...new Set(colours)].map((colour) => {
      const [r, g, b] = (colour.match(/[\d.]+/g) ?? []).map((byte) => ((Number(byte) / 255 + 0.055) / 1.055) ** 2.4);
      return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    });
  };
  const inks = [...(await luminances("h1, h2, p, li, th, td, small", "color")), ...(await luminances("text", "fill"))];
  const grounds = await luminances("body, .card", "background-color");
  return Math.min(...inks.flatMap((ink) => grounds.map((ground) => Math.max(ink / ground, ground / ink))));
}
