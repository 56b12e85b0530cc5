// Finds the examples on a page of the manual, and runs them.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../support/scratch.ts";
import { PYTHON, run } from "./project.ts";

/** The only examples that do not run. Each is reported as skipped, with its reason. */
export const EXCUSED: [RegExp, string][] = [
  [/^(npm (ci|test)|pip install)\b/, "it installs packages, or runs the tests"],
  [/npm run (-s )?bench|^python bench\//, "it is a benchmark"],
  [/--budget |quantize .*--max-error /, "its exit code depends on timing"],
  [/backend: "cuda"|--target cuda/, "it needs a GPU or NVRTC; test/cuda makes the same calls on a stand-in"],
  [/binanceFeed\(/, "it needs the exchange; test/market/live.test.ts runs that feed against a local server"],
  [/openai-community\/|HuggingFaceTB\//, "it downloads a model; `npm run test:generate` runs those"],
  [/docs\/recipes\/|--input inputs\.npz/, "`npm run test:recipes` runs it"],
  [/^make .* synth\b/, "Yosys takes minutes on it; test/fpga/hardware.test.ts synthesizes a smaller circuit"],
];

/** Commands that never end, and what each prints once it listens. No later example runs unless it has got its port. */
const SERVERS: [RegExp, RegExp][] = [
  // A node that plays its recordings without pauses ends with them.
  [/pretick serve (?!.*--speed Infinity)/, /serving \S+ at http|"msg":"started"/],
  [/pretick fleet (demo|control)/, /dashboard is at http/],
  [/^nats-server /, /Server is ready/],
  [/esbuild .*--serve=/, /Local: +http/],
];

const ORACLES = process.env.PRETICK_ORACLES ?? "python3";
export const TOOLS = [
  `${PYTHON} -c "import numpy, onnx"`,
  `${ORACLES} -c "import tritonclient"`,
  "PATH=$PATH:/usr/sbin; hash nats-server make c++ aarch64-linux-gnu-gcc verilator yosys",
];

export interface Example {
  readonly language: string;
  /** One shell command, or a whole program. */
  readonly code: string;
}

const docs = readdirSync(join(ROOT, "docs")).filter((name) => name.endsWith(".md"));
export const PAGES = ["README.md", ...docs.map((name) => `docs/${name}`)];

export function examplesIn(markdown: string): Example[] {
  return [...markdown.matchAll(/^```(sh|js|ts|python)\n(.*?)^```$/gms)].flatMap(([, language, text]) => {
    const parts =
      language === "sh"
        ? text
            .replaceAll("\\\n", "")
            .replace(/ +# .*/g, "")
            .split("\n")
        : [text];
    return parts.filter((code) => code !== "").map((code) => ({ language, code }));
  });
}

export const examplesOf = (page: string): Example[] => examplesIn(readFileSync(join(ROOT, page), "utf8"));
export const excuseFor = ({ code }: Example) => EXCUSED.find(([pattern]) => pattern.test(code))?.[1];

export function runExample(folder: string, { language, code }: Example): Promise<void> {
  if (language === "sh") return run(folder, code, SERVERS.find(([command]) => command.test(code))?.[1]);
  const [program, file] =
    language === "python"
      ? [code.includes("tritonclient") ? ORACLES : PYTHON, "example.py"]
      : [language === "ts" ? "node --import tsx" : "node", `example.m${language}`];
  writeFileSync(join(folder, file), code);
  return run(folder, `${program} ${file}`);
}
