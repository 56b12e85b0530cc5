// Finds the columns of a model's features by their names.
import { PretickError, quoted } from "../../base/errors.ts";
import { findFeatures, readFeatureNames } from "../../compiler/feature-names.ts";

/** The table's side of the match: its headings, and the columns that are on offer. */
interface Offer {
  readonly header: readonly string[];
  readonly columns: readonly number[];
  /** The user chose the columns, so they may have other names. */
  readonly chosen: boolean;
}

/**
 * The column of each feature that a model lists. Undefined where columns go by position. `fits` tells whether a row of
 * the table can be one of so many features.
 */
export function featureColumns(
  model: string,
  { header, columns, chosen }: Offer,
  fits: (features: number, anyNamed: boolean) => boolean,
): number[] | undefined {
  const listed = readFeatureNames(model);
  if (!listed) return undefined;
  const { names, spelling } = listed;
  const headings = columns.map((column) => header[column] ?? "");
  const lower = (all: readonly string[]): string[] => all.map((name) => name.toLowerCase());
  const inAnyCase = findFeatures({ names: lower(names), spelling }, lower(headings));
  const places = findFeatures(listed, headings).map((exact, i) => (exact.length > 0 ? exact : inAnyCase[i]));
  const missing = names.filter((_, i) => places[i].length === 0);
  if (!fits(names.length, missing.length < names.length)) return undefined;

  if (missing.length === 0) {
    const found = places.map(([place]) => columns[place]);
    const doubtful = names.filter((_, i) => places[i].length > 1 || found.indexOf(found[i]) !== i);
    if (doubtful.length === 0) return found;
    throw new PretickError(`its header is ambiguous about which column is the model's feature ${quoted(doubtful)}`);
  }
  if (spelling === "automatic") return undefined;
  const moved = names.filter((_, i) => places[i].length > 0 && !places[i].includes(i));
  if (chosen && moved.length === 0) return undefined;
  throw new PretickError(
    chosen
      ? `the model lists ${quoted(moved)} in another place than --columns does`
      : `it has no column for the model's features ${quoted(missing)}; if they have other names here, list all ${names.length} columns in the model's order with --columns`,
  );
}
