import escapeHtml from "escape-html";

/** Markup that is safe to send. Only `html` makes any. */
export class Html {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

type Part = Html | string | number | false | undefined | readonly Part[];

function print(part: Part): string {
  if (part instanceof Html) return part.text;
  if (Array.isArray(part)) return part.map(print).join("");
  return part === false || part === undefined ? "" : escapeHtml(String(part));
}

/** Whatever is put into it stays text, unless it is markup already. */
export const html = (strings: TemplateStringsArray, ...parts: Part[]): Html =>
  new Html(String.raw({ raw: strings }, ...parts.map(print)));
