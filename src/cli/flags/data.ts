import { InvalidArgumentError, Option } from "commander";
import * as parse from "../arguments.ts";
import { decimalOption } from "./common.ts";

function roles(text: string, earlier: Readonly<Record<string, string>> = {}): Record<string, string> {
  const pairs = parse.names(text).map((pair) => /^(\w+)=(.+)$/.exec(pair)?.slice(1));
  if (pairs.includes(undefined)) throw new InvalidArgumentError("Expected ROLE=HEADING, such as bid=b,ask=a.");
  return { ...earlier, ...Object.fromEntries(pairs as string[][]) };
}

/** One for each key of a pipeline's `data`. */
export const dataOptions = (): Option[] => [
  new Option("--symbol <name>", "the instrument to play; default: the first"),
  new Option("--exchange <name>", "the exchange to play; default: the first"),
  new Option("--header <names>", "the headings of a file that has none").argParser<string[]>(parse.names),
  new Option("--time-column <heading>", "the column of times"),
  new Option("--time-format <codes>", "in the codes of strftime, such as %d.%m.%Y"),
  new Option("--price-column <heading>", "the column of prices"),
  new Option("--roles <role=heading>", "what other columns hold, such as bid=b,ask=a").argParser(roles),
  new Option("--ignore <headings>", "columns that mean nothing").argParser<string[]>(parse.names),
  new Option("--bar-stamp <place>", "where in its bar a row's time lies").choices(["start", "end"]),
  new Option("--bar-length <time>", "such as 1min"),
  new Option("--date-order <order>", "for a date such as 01/02/2024").choices(["day-first", "month-first"]),
  new Option("--time-zone <zone>", "of times that name none, such as America/New_York"),
  decimalOption(),
];
