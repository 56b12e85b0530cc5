import { fileURLToPath } from "node:url";
import { inspect } from "node:util";

const OWN_CODE = fileURLToPath(new URL("..", import.meta.url));
/** From here a feed module calls into the pipeline, and what goes wrong further in is not its doing. */
const HOT_CODE = fileURLToPath(new URL("hot/", import.meta.url));
const FRAME = /^\s+at (?:.*?[( ])??((?:file:\/\/)?\/.+?):(\d+):\d+\)?/gm;

function framesOf(thrown: unknown): { readonly file: string; readonly line: string }[] {
  const stack = thrown instanceof Error ? (thrown.stack ?? "") : "";
  return [...stack.matchAll(FRAME)].map(([, place, line]) => ({
    file: place.startsWith("file:") ? fileURLToPath(place) : place,
    line,
  }));
}

/**
 * Describes what a module of the user's has thrown, or returns nothing if the fault is Pretick's. The stack tells
 * which. If it shows neither's code, the error is attributed to `userModule`.
 */
export function describeUserError(thrown: unknown, userModule?: string): string | undefined {
  const frames = framesOf(thrown);
  const isOwn = (file: string): boolean => file.startsWith(OWN_CODE);
  const first = frames.find(({ file }) => file.startsWith(HOT_CODE) || !(isOwn(file) || /\/node_modules\//.test(file)));
  const what = thrown instanceof Error ? String(thrown) : inspect(thrown);
  if (first && !isOwn(first.file)) return `${first.file}:${first.line} threw ${what}`;
  // Pretick throws nothing but errors.
  const source = thrown instanceof Error ? userModule : (userModule ?? "a plugin");
  return source && !isOwn(frames[0]?.file ?? "") ? `${source} threw ${what}` : undefined;
}
