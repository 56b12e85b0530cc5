import escapeHtml from "escape-html";

/** Markup that is safe to send. Never make one from users' text: `html` escapes it. */
export class Html {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

/** What a template can hold. `false` and `undefined` leave nothing, and a list is joined. */
export type HtmlPart = Html | string | number | false | undefined | readonly HtmlPart[];

function print(part: HtmlPart): string {
  if (part instanceof Html) return part.text;
  if (Array.isArray(part)) return part.map(print).join("");
  return part === false || part === undefined ? "" : escapeHtml(String(part));
}

/** Whatever is put into it stays text, between tags and in quoted attributes, unless it is markup already. */
export const html = (strings: TemplateStringsArray, ...parts: HtmlPart[]): Html =>
  new Html(String.raw({ raw: strings }, ...parts.map(print)));
