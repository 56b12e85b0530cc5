// Runs a GPU's code on the CPU: see stand-in/driver.cpp.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import koffi, { type LibraryHandle } from "koffi";
import { afterAll, beforeAll, onTestFinished, vi } from "vitest";
import { describeWith, execute } from "../support/tools.ts";

/** NVIDIA's own, with its headers beside its folder, as `pip install nvidia-cuda-nvrtc nvidia-cuda-runtime` leaves them. */
export const NVRTC = process.env.PRETICK_NVRTC ?? "";
const HEADERS = join(dirname(NVRTC), "../include");
const SOURCES = join(import.meta.dirname, "stand-in");

export const NEEDS_NVRTC = ['test -f "$PRETICK_NVRTC"'];

let driver: LibraryHandle;

export const standIn = {
  /** Another process finds the driver with this as its LD_LIBRARY_PATH. */
  folder: "",
  counts() {
    const [held, launches, running] = [0, 1, 2].map((which) => Number(driver.func("long stand_in_count(int)")(which)));
    return { held, launches, running };
  },
  /** Until the test ends. */
  set(settings: Record<string, string | number>) {
    for (const [name, value] of Object.entries(settings)) vi.stubEnv(name, `${value}`);
    onTestFinished(() => void vi.unstubAllEnvs());
  },
};

export function describeOnStandIn(title: string, suite: () => void, ...needs: string[]) {
  describeWith([...NEEDS_NVRTC, `test -f "${HEADERS}/cuda.h"`, "g++ --version", ...needs], title, () => {
    beforeAll(() => {
      const folder = mkdtempSync(join(tmpdir(), "pretick-stand-in-"));
      const build = (source: string, name: string, ...flags: string[]) => {
        const shared = ["-shared", "-fPIC", `-Wl,-soname,${name}`, "-o", name];
        execute(folder, "g++", "-std=c++20", `-I${HEADERS}`, ...flags, ...shared, join(SOURCES, source));
        return join(folder, name);
      };
      driver = koffi.load(build("driver.cpp", "libcuda.so.1", "-O2", "-U_FORTIFY_SOURCE", "-pthread"));
      process.env.PRETICK_NVRTC = build("nvrtc.cpp", "nvrtc.so", `-DDEVICE_HEADER="${join(SOURCES, "device.h")}"`);
      process.env.PRETICK_CUDA_ARCHITECTURES = "sm_90";
      standIn.folder = folder;
      return () => rmSync(folder, { recursive: true });
    });
    afterAll(() => {
      process.env.PRETICK_NVRTC = NVRTC;
    });
    suite();
  });
}
