import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { cpuQuota } from "../../src/runtime/cpu-quota.ts";
import { scratchFolder } from "../support/scratch.ts";

const V1 = { "cpu,cpuacct/cpu.cfs_period_us": "100000" };

test.each([
  ["a container", "0::/", { "cpu.max": "150000 100000" }, 1.5],
  ["no limit", "0::/", { "cpu.max": "max 100000" }, Infinity],
  ["a slice above", "0::/a/b", { "a/cpu.max": "200000 100000", "a/b/cpu.max": "400000 100000" }, 2],
  ["version 1", "5:cpuset:/x\n4:cpu,cpuacct:/docker/x", { ...V1, "cpu,cpuacct/cpu.cfs_quota_us": "300000" }, 3],
  ["version 1 with no limit", "4:cpu,cpuacct:/", { ...V1, "cpu,cpuacct/cpu.cfs_quota_us": "-1" }, Infinity],
  ["no control groups", "", {}, Infinity],
])("finds the quota of %s", (_, groups, limits, expected) => {
  const root = scratchFolder();
  const files = Object.entries(limits).map(([name, text]) => [`sys/fs/cgroup/${name}`, text]);
  for (const [name, text] of [["proc/self/cgroup", groups], ...files]) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), `${text}\n`);
  }
  expect(cpuQuota(root)).toBe(expected);
});
