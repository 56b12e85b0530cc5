import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { range } from "../../src/base/lists.ts";
import { readBytes } from "../../src/data/unpack.ts";
import { scratchFile } from "../support/scratch.ts";
import { describeWith } from "../support/tools.ts";

const noise = (bytes: number) => createHash("shake128", { outputLength: bytes }).digest();
const pack = (content: Buffer, ...flags: string[]) => execFileSync("zstd", ["-c", ...flags], { input: content });
const unpack = (packed: Buffer) => buffer(readBytes(scratchFile("packed", packed)));

describeWith(["zstd --version"], "files that the zstd command packed", () => {
  // Stored, run-length and compressed blocks, and a frame with nothing in it.
  const contents = [noise(300_000), Buffer.alloc(400_000, 7), Buffer.from(noise(200_000).join()), noise(1), noise(0)];

  test("come back whole, whatever their blocks, headers and number of frames", async () => {
    const skippable = Buffer.from("532a4d1803000000010203", "hex");
    const frames = contents.flatMap((content) => [
      skippable,
      pack(content),
      pack(content, `--stream-size=${content.length}`),
      pack(content, "--no-check"),
    ]);
    const expected = Buffer.concat(contents.flatMap((content) => [content, content, content]));
    expect((await unpack(Buffer.concat(frames))).equals(expected)).toBe(true);
  });

  test("are refused with one bit flipped, or cut short", async () => {
    const packed = Buffer.concat([pack(contents[2]), pack(contents[0])]);
    for (const at of range(12).map((i) => Math.floor(((i + 1) * packed.length) / 12) - 1)) {
      const damaged = Buffer.from(packed);
      damaged[at] ^= 4;
      await expect(unpack(damaged)).rejects.toThrow("damaged");
      await expect(unpack(packed.subarray(0, at))).rejects.toThrow("ends inside a Zstandard frame");
    }
  });
});
