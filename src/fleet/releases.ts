import { PretickError } from "../base/errors.ts";
import { validate } from "../base/json-file.ts";
import {
  type FileRef,
  fileRef,
  hashOf,
  type Package,
  partsOf,
  RELEASE,
  type Release,
  type ReleaseFiles,
  requireIntact,
  type Verified,
} from "../edge/internal.ts";
import type { Broker } from "./broker.ts";
import { applyDelta, makeDelta } from "./delta.ts";
import type { Keyring } from "./trust/keyring.ts";
import type { Signed } from "./trust/keys.ts";

export function verifyRelease(keyring: Keyring, signed: Signed, pipeline: string): Verified {
  const { by, value: release } = keyring.verify("release", signed, RELEASE);
  if (release.pipeline !== pipeline)
    throw new PretickError(`this is a release of ${release.pipeline}, not ${pipeline}`);
  return { id: hashOf(signed.text), by, release };
}

/** All that is worth keeping of a release. Deltas only save time. */
export const filesOf = (release: Release): FileRef[] => [
  ...partsOf(release).map(([, file]) => file),
  ...(release.source ? [release.source] : []),
];

/** A model that was trained from a release keeps that one's archive, and does not bring it again. */
export function contentsOf(built: Package): [FileRef, Uint8Array][] {
  const { release, source } = built;
  const parts = [
    ...partsOf(release).map(([name, file]) => [file, built[name]] as const),
    [release.source, source] as const,
  ];
  return parts.flatMap(([file, bytes]) => (file && bytes ? [[file, bytes]] : []));
}

/** A small file that is stored after a whole one, so that its holders can see that it is there without fetching it. */
const receiptFor = ({ hash }: FileRef): Buffer => Buffer.from(`stored ${hash}`);

export const putReceipt = (broker: Broker, file: FileRef): Promise<void> =>
  broker.upload(fileRef(receiptFor(file)), receiptFor(file));

export async function uploadFile(broker: Broker, file: FileRef, bytes: Uint8Array): Promise<void> {
  await broker.upload(file, bytes);
  await putReceipt(broker, file);
}

/** A file may be whole without one: an earlier Pretick wrote none, and a broker that is full drops them. */
export const hasReceipt = (broker: Broker, file: FileRef): Promise<boolean> =>
  hasFile(broker, fileRef(receiptFor(file)));

export const hasFile = (broker: Broker, file: FileRef): Promise<boolean> =>
  broker.download(file).then(Boolean, () => false);

/** Puts a package's files on the broker, with the differences from `earlier` releases where those are small. */
export async function uploadPackage(broker: Broker, built: Package, earlier: readonly Release[]): Promise<Release> {
  const { release, bundle } = built;
  for (const [file, bytes] of contentsOf(built)) await uploadFile(broker, file, bytes);
  const deltas: Release["deltas"] = [];
  for (const base of new Map(earlier.map(({ bundle }) => [bundle.hash, bundle])).values()) {
    // Without it, nodes fetch the whole bundle.
    const bytes = await broker.download(base).catch(() => undefined);
    const delta = bytes && makeDelta(bytes, bundle);
    if (!delta || delta.length > bundle.length / 2) continue;
    await broker.upload(fileRef(delta), delta);
    deltas.push({ ...fileRef(delta), base: base.hash });
  }
  return validate(RELEASE, { ...release, deltas }, "the release");
}

/** Fetches as little as it can, given what is running. Whatever it returns has the release's hashes. */
export async function downloadRelease(
  broker: Broker,
  release: Release,
  running: (Verified & ReleaseFiles) | undefined,
): Promise<ReleaseFiles> {
  const patch = async (): Promise<Uint8Array | undefined> => {
    const delta = release.deltas.find(({ base }) => base === running?.release.bundle.hash);
    if (!delta || !running) return undefined;
    return requireIntact(release.bundle, applyDelta(running.bundle, await broker.download(delta), release.bundle.size));
  };
  const bundle = (await patch().catch(() => undefined)) ?? (await broker.download(release.bundle));
  const wanted = release.formulas?.archive;
  const held = wanted?.hash === running?.release.formulas?.archive?.hash ? running?.archive : undefined;
  const archive = held ?? (wanted && (await broker.download(wanted)));
  return { bundle, checks: await broker.download(release.checks), archive };
}
