import { PretickError } from "../base/errors.ts";
import { validate } from "../base/json-file.ts";
import {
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

/** Puts a package's files on the broker, with the differences from `earlier` releases where those are small. */
export async function uploadPackage(broker: Broker, built: Package, earlier: readonly Release[]): Promise<Release> {
  const { release, bundle, source } = built;
  for (const [name, file] of partsOf(release)) {
    // A model that was trained from a release keeps that one's archive, which is there already.
    const bytes = built[name];
    if (bytes) await broker.upload(file, bytes);
  }
  if (release.source && source) await broker.upload(release.source, source);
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
