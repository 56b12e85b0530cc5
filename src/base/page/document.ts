import { Html, html } from "./html.ts";
import { BASE_STYLE } from "./style.ts";

export interface PageParts {
  readonly title: string;
  /** The page's own rules, which follow the shared ones. It is not escaped, so it must hold no users' text. */
  readonly style?: string;
  readonly body: Html;
}

/** A whole page, which fits any window and follows the reader's colour scheme. */
export const htmlDocument = ({ title, style = "", body }: PageParts): string =>
  html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>${title}</title>
<style>${new Html(BASE_STYLE + style)}</style>
${body}
</html>
`.text;
