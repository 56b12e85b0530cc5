import { importVerifier, type VerifiedRun } from "../edge/internal.ts";
import { EXIT, formatCount, printable, report, table } from "./terminal.ts";

interface VerifyFlags {
  readonly dir: string;
  readonly json?: boolean;
}

function notesOn({ pipeline, run, firstDifference, uncompared }: VerifiedRun): string[] {
  const notes = uncompared.map(({ ticks, reason }) => `${formatCount(ticks)} ticks were not compared: ${reason}`);
  if (firstDifference) {
    const { symbol, from, until, times, reason } = firstDifference;
    const where = `${symbol ? ` of ${symbol}` : ""}${times ? `, from ${times[0]} to ${times[1]}` : ""}`;
    notes.unshift(`the first stretch that differs is ticks ${from} to ${until - 1}${where}: ${reason}`);
  }
  return notes.map((note) => printable(`${pipeline} ${run}: ${note}`));
}

export async function verify(folder: string, { dir, json }: VerifyFlags): Promise<void> {
  const result = await (await importVerifier()).verifyRecording(folder, dir);
  const { verdict, equal, differing, uncompared, runs, absent } = result;
  const rows = runs.map((one) => [
    one.pipeline,
    one.run,
    ...[one.equal, one.differing, one.uncompared.reduce((sum, { ticks }) => sum + ticks, 0)].map(formatCount),
  ]);
  const rest = uncompared > 0 ? `, and ${formatCount(uncompared)} were not compared` : "";
  const conclusions = {
    equal: `${formatCount(equal)} ticks are equal, bit for bit${rest}.`,
    different: `The replay differs from the record, in stretches of ${formatCount(differing)} ticks.`,
    incomplete: `The check is incomplete: ${formatCount(equal)} ticks are equal${rest}.`,
  };
  report(result, json, () => [
    table([["pipeline", "run", "equal", "differing", "not compared"], ...rows], "llrrr"),
    runs.flatMap(notesOn).join("\n"),
    absent.length > 0 ? `The record has ${absent.length} more runs, of which this folder has no file.` : "",
    conclusions[verdict],
  ]);
  if (verdict !== "equal") process.exitCode = EXIT.failedCheck;
}
