// How a feature is named: `NAME = FORMULA`, or a formula that is its own name.

const DEFINITION = /^\s*([A-Za-z_]\w*)\s*=(?!=)\s*/;

/** Spaces next to brackets and commas mean nothing. */
export const canonicalName = (text: string): string => text.trim().replace(/\s*([(),])\s*/g, "$1");

/** The name that a definition gives, if any, and where its formula starts. */
export function splitDefinition(text: string): { readonly name?: string; readonly start: number } {
  const [head = "", name] = DEFINITION.exec(text) ?? [];
  return { name, start: head.length };
}

export const nameOf = (definition: string): string => splitDefinition(definition).name ?? definition;

/** Splits a list of names at the commas that lie outside brackets. */
export function splitNames(list: string): string[] {
  const names = [""];
  let open = 0;
  for (const char of list) {
    open += Number(char === "(") - Number(char === ")");
    if (char === "," && open === 0) names.push("");
    else names[names.length - 1] += char;
  }
  return names.map((name) => name.trim());
}
