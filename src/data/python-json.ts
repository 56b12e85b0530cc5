// Python writes NaN and Infinity bare, which `JSON.parse` refuses, and integers that it would round.
const MAY_NEED_QUOTES = /NaN|Infinity|(?:^|[\s,:[-])\d{16}/;
/** Strings are matched so that they are left alone. */
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"?|(NaN|-?Infinity|(?<![\d.eE+-])-?\d{16,20}(?![\d.eE]))/gs;

const withQuotes = (text: string): string =>
  text.replace(STRING_OR_NUMBER, (match, number) => (number ? `"${number}"` : match));

/** NaN, infinities and long integers become strings. */
export const parsePythonJson = (text: string): unknown =>
  JSON.parse((MAY_NEED_QUOTES.test(text) ? withQuotes(text) : text).trim());
