import {
  createCipheriv,
  createDecipheriv,
  createHash,
  createPrivateKey,
  createPublicKey,
  diffieHellman,
  hkdfSync,
  type KeyObject,
  randomBytes,
} from "node:crypto";
import { toBytes, toText } from "../messages.ts";

export const SECRET_BYTES = 32;
/** A share is the secret's length, and its point. */
export const SHARE_BYTES = SECRET_BYTES + 1;
export const TAG_BYTES = 16;

/** What makes 32 bytes an X25519 key in PKCS #8 and in SPKI (RFC 8410). */
const PRIVATE_PREFIX = Buffer.from("302e020100300506032b656e04220420", "hex");
const PUBLIC_PREFIX = Buffer.from("302a300506032b656e032100", "hex");

/** Not a Buffer, which the library of shares refuses. */
export const newSecret = (): Uint8Array => new Uint8Array(randomBytes(SECRET_BYTES));

export const digest = (bytes: Uint8Array): string => createHash("sha256").update(bytes).digest("base64");

export const privateKeyOf = (secret: Uint8Array): KeyObject =>
  createPrivateKey({ key: Buffer.concat([PRIVATE_PREFIX, secret]), format: "der", type: "pkcs8" });

export const publicKeyOf = (key: KeyObject): string =>
  toText(createPublicKey(key).export({ format: "der", type: "spki" }).subarray(PUBLIC_PREFIX.length));

/** A key that only the two ends know, and another for each purpose. */
export function agree(privateKey: KeyObject, theirs: string, purpose: Uint8Array): Uint8Array {
  const key = Buffer.concat([PUBLIC_PREFIX, toBytes(theirs)]);
  const shared = diffieHellman({ privateKey, publicKey: createPublicKey({ key, format: "der", type: "spki" }) });
  return new Uint8Array(hkdfSync("sha256", shared, "", digest(purpose), SECRET_BYTES));
}

const PROBE = privateKeyOf(newSecret());

/** False for the few points with which every agreement gives zero. */
export function isUsableKey(publicKey: string): boolean {
  try {
    return Boolean(agree(PROBE, publicKey, new Uint8Array()));
  } catch {
    return false;
  }
}

// Each key below serves one message or one stream, so the nonces can be zero.

export function seal(key: Uint8Array, plain: Uint8Array): Buffer {
  const cipher = createCipheriv("aes-256-gcm", key, Buffer.alloc(12));
  return Buffer.concat([cipher.update(plain), cipher.final(), cipher.getAuthTag()]);
}

export function unseal(key: Uint8Array, box: Buffer): Buffer | undefined {
  const cipher = createDecipheriv("aes-256-gcm", key, Buffer.alloc(12)).setAuthTag(box.subarray(-TAG_BYTES));
  try {
    return Buffer.concat([cipher.update(box.subarray(0, -TAG_BYTES)), cipher.final()]);
  } catch {
    return undefined;
  }
}

export const keystream = (key: Uint8Array, length: number): Buffer =>
  createCipheriv("aes-256-ctr", key, Buffer.alloc(16)).update(Buffer.alloc(length));
