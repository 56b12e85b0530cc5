// What a user says about the broker, checked and put in the NATS client's terms.
import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { unescape as percentDecode } from "node:querystring";
import { checkServerIdentity, createSecureContext, type PeerCertificate } from "node:tls";
import { type ConnectionOptions, credsAuthenticator } from "@nats-io/transport-node";
import { PretickError } from "../../base/errors.ts";
import { reading } from "../../runtime/files.ts";
import { isLoopback } from "../../service/access.ts";

const DEFAULT_BROKER = "nats://127.0.0.1:4222";
const MOST_REPLICAS = 5;
const LEAST_BUCKET_BYTES = 2 ** 20;

export interface BrokerOptions {
  /** nats:// or tls://, with a token or `user:password` before the host if it needs one. Commas separate a cluster's URLs. */
  readonly broker?: string;
  /** A NATS credentials file. */
  readonly creds?: string;
  /** A PEM file with the CAs to trust for the broker, in place of the usual ones. It turns TLS on. */
  readonly brokerCa?: string;
  /** A PEM file with a client certificate. It turns TLS on. */
  readonly brokerCert?: string;
  /** A PEM file with that certificate's private key. */
  readonly brokerKey?: string;
  /** The JetStream domain that holds the fleet's buckets. */
  readonly domain?: string;
  /** The least number of servers that keep each bucket. By default it is three on a cluster. */
  readonly replicas?: number;
  /** How many bytes the bucket of release files may hold. By default it has a limit only if the account requires one. */
  readonly bucketSize?: number;
}

/** No message repeats an address, since it may hold a password. */
function parseAddresses(broker: string): URL[] {
  const urls = broker.split(",").map((part) => {
    const address = part.includes("://") ? part.trim() : `nats://${part.trim()}`;
    const url = URL.canParse(address) ? new URL(address) : undefined;
    if (url?.host && /^(nats|tls):$/.test(url.protocol) && /^\/?$/.test(url.pathname + url.search + url.hash))
      return url;
    throw new PretickError(
      `the broker's address must be a URL such as ${DEFAULT_BROKER}, with any , / ? or # in a password percent-encoded`,
    );
  });
  const login = ({ username, password }: URL): string => `${username}:${password}`;
  if (urls.some((url) => url.username && login(url) !== login(urls[0])))
    throw new PretickError(
      "the broker's first address must have the token or password for all of them, with any comma in it written as %2C",
    );
  return urls;
}

function readSecret(path: string, option: string): Buffer {
  if (/\n|-----BEGIN/.test(path)) throw new PretickError(`${option} takes a file's path, not its contents`);
  return reading(path, () => readFileSync(path));
}

function requireUsable(what: string, use: () => unknown): void {
  try {
    use();
  } catch (cause) {
    throw new PretickError(`cannot use ${what}: ${(cause as Error).message}`, { cause });
  }
}

/** The client gives Node no name for a server that it dials by IP address, and Node then expects "localhost". */
function identityCheck(urls: readonly URL[]) {
  const given = urls.map(({ hostname }) => hostname.replace(/^\[|\]$/g, ""));
  const names = given.some(isLoopback) ? [...given, "localhost"] : given;
  return (host: string, certificate: PeerCertificate): Error | undefined => {
    const faults = (host === "localhost" ? names : [host]).map((name) => checkServerIdentity(name, certificate));
    return faults.every(Boolean) ? faults[0] : undefined;
  };
}

/** The client gets the paths and reads them for each connection, so a renewed certificate needs no restart. */
function tlsOptions(urls: readonly URL[], { brokerCa, brokerCert, brokerKey }: BrokerOptions) {
  if (!brokerCert !== !brokerKey)
    throw new PretickError("a client certificate takes both --broker-cert and --broker-key");
  if (brokerCa) {
    const ca = readSecret(brokerCa, "--broker-ca");
    requireUsable(`${brokerCa} as a CA's certificate in PEM`, () => new X509Certificate(ca.toString()));
  }
  if (brokerCert && brokerKey) {
    const pair = { cert: readSecret(brokerCert, "--broker-cert"), key: readSecret(brokerKey, "--broker-key") };
    requireUsable(`${brokerCert} and ${brokerKey} as a certificate and its key in PEM`, () =>
      createSecureContext(pair),
    );
  }
  if (!brokerCa && !brokerCert && urls.every(({ protocol }) => protocol !== "tls:")) return undefined;
  return { caFile: brokerCa, certFile: brokerCert, keyFile: brokerKey, checkServerIdentity: identityCheck(urls) };
}

function checkBucketOptions({ domain, replicas, bucketSize }: BrokerOptions): void {
  if (domain !== undefined && !/^[^\s.*>]+$/.test(domain))
    throw new PretickError("a JetStream domain is one word, without . * or >");
  if (replicas !== undefined && !(Number.isInteger(replicas) && replicas >= 1 && replicas <= MOST_REPLICAS))
    throw new PretickError(`the number of replicas must be a whole number from 1 to ${MOST_REPLICAS}`);
  if (bucketSize !== undefined && !(Number.isSafeInteger(bucketSize) && bucketSize >= LEAST_BUCKET_BYTES))
    throw new PretickError("the bucket's size must be a whole number of bytes, and at least 1 MiB");
}

/** Throws if any of the options is wrong, without touching the network. */
export function connectionOptions(options: BrokerOptions): ConnectionOptions & { readonly servers: string[] } {
  const { broker = DEFAULT_BROKER, creds } = options;
  checkBucketOptions(options);
  const urls = parseAddresses(broker);
  const [user, pass] = [urls[0].username, urls[0].password].map((part) => percentDecode(part) || undefined);
  const tls = tlsOptions(urls, options);
  return {
    servers: urls.map(({ host }) => host),
    ...(pass ? { user, pass } : { token: user }),
    ...(tls && { tls }),
    ...(creds && { authenticator: credsAuthenticator(readSecret(creds, "--creds")) }),
  };
}
