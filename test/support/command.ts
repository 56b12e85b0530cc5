import { execFile } from "node:child_process";
import { expect } from "vitest";
import { ROOT } from "./scratch.ts";

export function pretick(...args: string[]): Promise<{ code: unknown; stdout: string; stderr: string }> {
  return new Promise((resolve) => {
    execFile(process.execPath, ["build/cli/main.js", ...args], { cwd: ROOT }, (error, stdout, stderr) =>
      resolve({ code: error ? error.code : 0, stdout, stderr }),
    );
  });
}

export async function json(...args: string[]) {
  const { code, stdout, stderr } = await pretick(...args, "--json");
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  return JSON.parse(stdout);
}
