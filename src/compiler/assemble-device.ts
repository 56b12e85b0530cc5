// What a GPU's program needs beyond a CPU's: what each entry copies in and out, and the test of a new device.
import { roundUp } from "../base/lists.ts";
import { ALIGNMENT } from "../base/machine.ts";
import { bytesPer, sizeOf } from "../base/tensor.ts";
import type { Graph } from "../graph/node.ts";
import type { ByteRange, DeviceLayout, Runner, Transfer } from "../kernels/ir.ts";
import { BLOCK_ENTRIES, DEVICE_ENTRIES, ENTRIES, type Manifest, type Port, type Role } from "../runtime/manifest.ts";
import { DEVICE_FAILURES } from "../targets/cuda/driver.ts";
import { encodeTrial } from "../targets/cuda/trial.ts";
import { trialOf } from "./device-trial.ts";

const rangeOf = ({ offset, dtype, dims }: Port): ByteRange => ({ offset, bytes: sizeOf(dims) * bytesPer(dtype) });

function transfersOf({ inputs, outputs, stream }: Manifest, block?: Runner): Transfer[] {
  const on =
    (memory: Transfer["memory"]) =>
    (entry: string, takes: readonly ByteRange[] = [], gives: readonly ByteRange[] = []): Transfer => ({
      entry,
      memory,
      takes,
      gives,
    });
  const transfers = [on("session")(ENTRIES.run, inputs.map(rangeOf), outputs.map(rangeOf))];
  if (stream) {
    const withRole = (...kinds: Role["kind"][]): typeof stream.inputs =>
      stream.inputs.filter(({ role }) => kinds.includes(role.kind));
    const arriving = withRole("window", "tick").map(rangeOf);
    // The host's copy of a state is always current, since restoring a snapshot writes it there.
    const answer = [...stream.outputs, ...withRole("state")].map(rangeOf);
    const logs = stream.logs.flatMap(({ offset, cursor, length }, i) => [
      { offset, bytes: 2 * length * rangeOf(withRole("window")[i]).bytes },
      { offset: cursor, bytes: 4 },
    ]);
    const entry = on("stream");
    transfers.push(
      entry(ENTRIES.reset, [], answer),
      entry(ENTRIES.set, withRole("early", "state").map(rangeOf)),
      entry(ENTRIES.tick, arriving, answer),
      entry(ENTRIES.push, arriving, logs.length > 0 ? [] : answer),
      ...[ENTRIES.prepare, ENTRIES.prepareStep, ENTRIES.prepareInBackground].map((name) => entry(name)),
      entry(DEVICE_ENTRIES.fetch, [], [...logs, { offset: stream.rowCount, bytes: 4 }]),
    );
  }
  if (block) {
    const [rows, answers] = [block.inputs, block.outputs].map((ports) =>
      ports.map(({ offset, bytes, rows: count }) => ({ offset, bytes: bytes * count })),
    );
    const isEarly = (i: number): boolean => stream?.inputs[i].role.kind === "early";
    const [early, arriving] = [true, false].map((wanted) => rows.filter((_, i) => isEarly(i) === wanted));
    const entry = on("block");
    transfers.push(
      entry(BLOCK_ENTRIES.set, early),
      entry(BLOCK_ENTRIES.push, arriving),
      entry(BLOCK_ENTRIES.answer, arriving, answers),
    );
  }
  return transfers;
}

/** `graph` gives the answers that the device must match. They follow the weights, so that the code depends on neither. */
export function assembleDevice(
  graph: Graph,
  { manifest, weights, block }: { manifest: Manifest; weights: Uint8Array; block?: Runner },
  resident: boolean,
): { device: DeviceLayout; manifest: Manifest; weights: Uint8Array } {
  const transfers = transfersOf(manifest, block);
  const weightBytes = roundUp(weights.length, ALIGNMENT);
  const trial = encodeTrial(trialOf(graph, manifest, transfers, block));
  const { memoryBytes, stream, failures, series } = manifest;
  return {
    device: {
      transfers,
      memoryBytes: { session: memoryBytes, stream: stream?.memoryBytes ?? 0, block: block?.memoryBytes ?? 0 },
      weightBytes,
      firstFailure: failures.length + 1,
      resident,
    },
    manifest: {
      ...manifest,
      failures: [...failures, ...Object.values(DEVICE_FAILURES)],
      // Its `predict` brings memory of its own.
      series: series && { ...series, threadBytes: ALIGNMENT },
    },
    weights: Buffer.concat([weights, new Uint8Array(weightBytes - weights.length), trial]),
  };
}
