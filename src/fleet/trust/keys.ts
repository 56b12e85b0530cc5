import { createPrivateKey, createPublicKey, generateKeyPairSync, type KeyObject, sign, verify } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { z } from "zod";
import { PretickError } from "../../base/errors.ts";
import { reading } from "../../runtime/files.ts";

/** An Ed25519 public key, as base64url. */
export const PUBLIC_KEY = z.string().regex(/^[\w-]{43}$/, "expected a public key: 43 letters, digits, - and _");

/** JSON text and its signature. The text is kept as it was signed, so nothing depends on how JSON is printed. */
export const SIGNED = z.object({ text: z.string(), key: PUBLIC_KEY, signature: z.base64url().length(86) });
export type Signed = z.infer<typeof SIGNED>;

/** Signs for a `domain`, which names the fleet and the kind of statement, so that no signature serves twice. */
export class Signer {
  readonly publicKey: string;
  readonly #key: KeyObject;

  constructor(key: KeyObject = generateKeyPairSync("ed25519").privateKey) {
    if (key.asymmetricKeyType !== "ed25519") throw new PretickError("it is not an Ed25519 key");
    this.#key = key;
    this.publicKey = key.export({ format: "jwk" }).x as string;
  }

  static read(path: string): Signer {
    return reading(`the key ${path}`, () => new Signer(createPrivateKey(readFileSync(path))));
  }

  /** Never replaces a key. */
  static create(path: string): Signer {
    const signer = new Signer();
    writeFileSync(path, signer.#key.export({ type: "pkcs8", format: "pem" }), { flag: "wx", mode: 0o600, flush: true });
    return signer;
  }

  sign(domain: string, value: unknown): Signed {
    const text = JSON.stringify(value);
    const signature = sign(null, Buffer.from(`${domain}\n${text}`), this.#key).toString("base64url");
    return { text, key: this.publicKey, signature };
  }
}

export function isSignedIn(domain: string, { text, key, signature }: Signed): boolean {
  const publicKey = createPublicKey({ key: { kty: "OKP", crv: "Ed25519", x: key }, format: "jwk" });
  return verify(null, Buffer.from(`${domain}\n${text}`), publicKey, Buffer.from(signature, "base64url"));
}
