// The GPU's half of `buildProgram`: the device's code, built for each architecture, inside the source of a host library.
import { PretickError } from "../base/errors.ts";
import { roundUp } from "../base/lists.ts";
import { ALIGNMENT, ONLY_MODELS } from "../base/machine.ts";
import { rawBytes } from "../base/tensor.ts";
import type { Program } from "../kernels/ir.ts";
import { printBytes } from "../targets/c/library-text.ts";
import type { CSource } from "../targets/c/print.ts";
import { IMAGE, printHost } from "../targets/cuda/host.ts";
import { compileCuda, type Nvrtc } from "../targets/cuda/nvrtc.ts";
import { printCuda } from "../targets/cuda/print.ts";
import { type Cache, digest, entryName } from "./cache.ts";

/** Each image follows its length, and a length of 0 ends them. */
function joinImages(images: readonly Uint8Array[]): Uint8Array {
  const parts = [...images, new Uint8Array()].flatMap((image) => {
    const length = roundUp(image.length, ALIGNMENT);
    const head = new BigInt64Array(ALIGNMENT / 8).fill(BigInt(length), 0, 1);
    return [rawBytes(head), image, new Uint8Array(length - image.length)];
  });
  return Buffer.concat(parts);
}

async function imagesOf(source: string, nvrtc: Nvrtc): Promise<Uint8Array> {
  const built = await Promise.all(nvrtc.architectures.map((architecture) => compileCuda(nvrtc, source, architecture)));
  const oldest = built[nvrtc.architectures.indexOf(Math.min(...nvrtc.architectures))];
  return joinImages([...built.map(({ cubin }) => cubin), oldest.ptx]);
}

export async function translateCuda(program: Program, nvrtc: Nvrtc, cache?: Cache): Promise<CSource> {
  if (!program.device) throw new PretickError(ONLY_MODELS);
  const device = printCuda(program);
  const name = entryName(digest(JSON.stringify(nvrtc), device.source), "cubin");
  const cached = await cache?.read(name);
  const images = cached ?? (await imagesOf(device.source, nvrtc));
  if (!cached) await cache?.write(name, images);
  const { sources, flags } = printHost(program, device);
  return { sources: [...sources, printBytes(IMAGE, images)], flags, deviceSource: device.source };
}
