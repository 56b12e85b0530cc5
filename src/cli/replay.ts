import { writeFile } from "node:fs/promises";
import { PretickError } from "../base/errors.ts";
import type { FileReading, ReadingListener } from "../market/feeds/file-reading.ts";
import { recordingsFeed } from "../market/feeds/open.ts";
import { syntheticFeed } from "../market/feeds/synthetic.ts";
import type { Feed } from "../market/market.ts";
import { loadPipeline, type PipelinePlan } from "../market/pipeline/load.ts";
import { writeContext, writeEvents, writeFeatures, writeSignals } from "../market/replay/exports.ts";
import { studyLatency } from "../market/replay/study.ts";
import { withTradesFile } from "../market/replay/trades-file.ts";
import { replaceFile } from "../runtime/files.ts";
import { formatReadings, plainReading } from "./reading.ts";
import { sectionText } from "./report/section.ts";
import { distinctNames } from "./study/names.ts";
import { studyPage } from "./study/page.ts";
import { SYNTHETIC_WARNING, sectionsOf } from "./study/sections.ts";
import { printable, report } from "./terminal.ts";

interface ReplayFlags {
  readonly synthetic?: number | true;
  readonly symbol?: string;
  readonly latency?: readonly string[];
  readonly thresholds?: readonly number[];
  /** In microseconds. */
  readonly service?: number;
  readonly compare?: readonly string[];
  readonly report?: string;
  readonly signalsOut?: string;
  readonly featuresOut?: string;
  readonly tradesOut?: string;
  readonly contextOut?: string;
  readonly eventsOut?: string;
  readonly json?: boolean;
}

const STUDY_FLAGS = ["json", "latency", "thresholds", "service", "compare", "report", "tradesOut"] as const;

export async function replay(path: string, data: readonly string[], flags: ReplayFlags): Promise<void> {
  const { synthetic: seed, compare = [], signalsOut, featuresOut, contextOut, eventsOut } = flags;
  const synthetic = seed !== undefined;
  const paths = [path, ...compare];
  const model = paths.find((file) => /\.onnx$/i.test(file));
  if (model) throw new PretickError(`${model} is a model: give a pipeline file that names it, and its features`);
  if (synthetic === data.length > 0) throw new PretickError("give either recordings to play, or --synthetic");
  const plans = await Promise.all(paths.map((file) => loadPipeline(file, { symbol: flags.symbol })));
  const generated = synthetic ? syntheticFeed(undefined, seed === true ? undefined : seed) : undefined;
  const [plan, ...others] = plans;
  const readings = new Map<string, FileReading>();
  const onReading: ReadingListener = (reading, file) => readings.set(file, reading);
  const feedOf = (of: PipelinePlan): Feed =>
    generated ?? recordingsFeed(of.config, data, of === plan ? onReading : undefined);
  const understood = (): string[] => formatReadings(readings).map(printable);

  const writeFiles = async (): Promise<void> => {
    if (signalsOut) await writeSignals(signalsOut, plan, feedOf(plan));
    if (featuresOut) await writeFeatures(featuresOut, plan, feedOf(plan));
    if (contextOut) await writeContext(contextOut, plan, feedOf(plan));
    if (eventsOut) await writeEvents(eventsOut, plan, feedOf(plan));
  };
  const written = [signalsOut, featuresOut, contextOut, eventsOut].filter((file) => file !== undefined);
  // The study plays the data tick by tick, more than once, and takes far longer than the writing.
  if (written.length > 0 && STUDY_FLAGS.every((flag) => flags[flag] === undefined)) {
    await writeFiles();
    return report({ written }, false, () => [[...understood(), printable(`wrote ${written.join(", ")}`)].join("\n")]);
  }

  const options = {
    latencies: flags.latency,
    thresholds: flags.thresholds,
    serviceNs: flags.service && flags.service * 1000,
  };
  // The first pipeline to be timed would otherwise pay for compiling the JavaScript that all share.
  if (plans.length > 1) await studyLatency(plans[0], feedOf(plans[0]), { latencies: [] });
  const results = [
    await withTradesFile(flags.tradesOut, (onTrade) => studyLatency(plan, feedOf(plan), { ...options, onTrade })),
  ];
  for (const other of others) results.push(await studyLatency(other, feedOf(other), options));
  const names = distinctNames(plans.map(({ name }, i) => ({ name, path: paths[i] })));
  const studies = results.map((study, i) => ({ ...study, name: names[i] }));

  await writeFiles();
  if (flags.report)
    await replaceFile(flags.report, (draft) => writeFile(draft, studyPage(data, studies), { flush: true }));

  const [first, ...compared] = studies;
  const files = [...readings].map(([file, reading]) => ({ file, ...plainReading(reading) }));
  report({ synthetic, files, ...first, compared }, flags.json, () => [
    synthetic ? SYNTHETIC_WARNING : understood().join("\n"),
    ...sectionsOf(studies).map(sectionText),
  ]);
}
