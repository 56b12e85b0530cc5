const MOST_ITEMS = 4;
const MOST_CHARACTERS = 40;

/** "Map", "Float32Array" and so on. Unlike `instanceof`, this knows objects from other realms. */
export const kindOf = (value: unknown): string => Object.prototype.toString.call(value).slice("[object ".length, -1);

export const isList = (value: unknown): value is ArrayLike<unknown> =>
  Array.isArray(value) || (ArrayBuffer.isView(value) && "length" in value);

/** A short form of whatever a caller passed, for a message. Browsers have no `util.inspect`. */
export function show(value: unknown, depth = 2): string {
  if (typeof value === "string") return `'${value.slice(0, MOST_CHARACTERS)}'${value[MOST_CHARACTERS] ? "..." : ""}`;
  if (typeof value === "bigint") return `${value}n`;
  if (typeof value === "function") return "a function";
  if (typeof value !== "object" || value === null) return String(value);
  const kind = kindOf(value);
  if (depth === 0 || !(isList(value) || kind === "Object")) return `[${kind}]`;
  const keys = isList(value) ? undefined : Object.keys(value);
  const count = keys?.length ?? (value as ArrayLike<unknown>).length;
  const items = Array.from({ length: Math.min(count, MOST_ITEMS) }, (_, i) => {
    const item = show(Reflect.get(value, keys?.[i] ?? i), depth - 1);
    return keys ? `${keys[i]}: ${item}` : item;
  });
  if (count > MOST_ITEMS) items.push(`... ${count - MOST_ITEMS} more`);
  const inside = count === 0 ? "" : ` ${items.join(", ")} `;
  return keys ? `{${inside}}` : `[${inside}]`;
}
