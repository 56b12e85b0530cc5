import { createHash, timingSafeEqual } from "node:crypto";
import { readFileSync } from "node:fs";
import type { IncomingHttpHeaders } from "node:http";
import { createSecureContext } from "node:tls";
import { PretickError } from "../base/errors.ts";
import { reading } from "../runtime/files.ts";

export const DEFAULT_HOST = "127.0.0.1";
const TOKEN_VARIABLE = "PRETICK_TOKEN";
export const HOW_TO_SET_A_TOKEN = `set ${TOKEN_VARIABLE}, or give --token-file`;
const TOKEN = /^[\x21-\x7e]{16,1024}$/;
const LOOPBACK = /^(localhost|127(\.\d{1,3}){3}|::1|\[::1\])$/i;

export interface Tls {
  readonly cert: Buffer;
  readonly key: Buffer;
}

/** Where a server listens, and who may use it. */
export interface Endpoint {
  /** Loopback by default. Any other address needs a token. */
  readonly host?: string;
  /** 0 picks a free one. */
  readonly port: number;
  /** With one, every request must bring it, on loopback too. */
  readonly token?: string;
  readonly tls?: Tls;
}

/** A request that is turned down, with its HTTP status. */
export class Refusal extends PretickError {
  readonly statusCode: number;

  constructor(statusCode: number, message: string) {
    super(message);
    this.statusCode = statusCode;
  }
}

export const isLoopback = (host: string): boolean => LOOPBACK.test(host);

/** The token in a file, or else in the environment. It is never a flag's value, which other users could read. */
export function readToken(file?: string): string | undefined {
  if (file === undefined) return process.env[TOKEN_VARIABLE]?.trim() || undefined;
  return reading(`the token in ${file}`, () => readFileSync(file, "utf8")).trim();
}

export function readTls(certFile?: string, keyFile?: string): Tls | undefined {
  if (certFile === undefined && keyFile === undefined) return undefined;
  if (certFile === undefined || keyFile === undefined) throw new PretickError("TLS takes both a certificate and a key");
  return reading(`the certificate ${certFile} with the key ${keyFile}`, () => {
    const tls = { cert: readFileSync(certFile), key: readFileSync(keyFile) };
    createSecureContext(tls);
    return tls;
  });
}

const digestOf = (text: string): Buffer => createHash("sha256").update(text).digest();

/** Browsers cannot send a bearer token, so it may also come as the password of any user. */
function tokenIn(authorization = ""): string {
  const [, scheme, value = ""] = /^(bearer|basic) +(\S+)$/i.exec(authorization) ?? [];
  if (scheme?.toLowerCase() !== "basic") return value;
  const pair = Buffer.from(value, "base64").toString();
  return pair.slice(pair.indexOf(":") + 1);
}

/** Says why a request is not let in, if it is not. A `probe` reveals nothing, and needs no token. */
export type Guard = (headers: IncomingHttpHeaders, probe?: boolean) => Refusal | undefined;

/** Throws if the endpoint would be open to other machines without a token. */
export function createGuard({ host = DEFAULT_HOST, token }: Endpoint): Guard {
  if (token === undefined && !isLoopback(host))
    throw new PretickError(
      `other machines can reach ${host || "every address"}, so it needs a token: ${HOW_TO_SET_A_TOKEN}`,
    );
  if (token !== undefined && !TOKEN.test(token))
    throw new PretickError("a token is 16 to 1,024 ASCII characters with no spaces; make one: openssl rand -hex 32");
  const expected = token === undefined ? undefined : digestOf(token);

  return (headers, probe = false) => {
    const authority = String(headers[":authority"] ?? headers.host ?? "");
    const { origin } = headers;
    if (origin !== undefined && origin !== `http://${authority}` && origin !== `https://${authority}`)
      return new Refusal(403, "requests from the pages of other sites are refused");
    if (expected)
      return probe || timingSafeEqual(digestOf(tokenIn(headers.authorization)), expected)
        ? undefined
        : new Refusal(401, "this needs the server's token, in the header `authorization: Bearer TOKEN`");
    // Any site can point a name of its own at 127.0.0.1, and its pages would then be of the same origin.
    return isLoopback(authority.replace(/:\d+$/, ""))
      ? undefined
      : new Refusal(403, `without a token, only requests to localhost are answered: ${HOW_TO_SET_A_TOKEN}`);
  };
}
