import { connect } from "node:net";
import { z } from "zod";

const GREETING_MILLIS = 1000;
const MOST_GREETING_BYTES = 1 << 16;
const DEFAULT_PORT = 4222;

export const GREETING = z.object({
  version: z.string(),
  jetstream: z.boolean().optional(),
  domain: z.string().optional(),
  tls_verify: z.boolean().optional(),
});

/** A server says what it is before TLS and before any login. One that is down or out of reach says nothing. */
export async function greetingOf(address: string): Promise<z.infer<typeof GREETING> | undefined> {
  const url = URL.canParse(`nats://${address}`) ? new URL(`nats://${address}`) : undefined;
  if (!url) return undefined;
  const socket = connect({
    host: url.hostname.replace(/^\[|\]$/g, ""),
    port: Number(url.port || DEFAULT_PORT),
    signal: AbortSignal.timeout(GREETING_MILLIS),
  });
  try {
    let text = "";
    for await (const piece of socket) {
      text += piece;
      if (text.includes("\n") || text.length > MOST_GREETING_BYTES) break;
    }
    return GREETING.parse(JSON.parse(text.slice("INFO ".length).split("\n")[0]));
  } catch {
    return undefined;
  }
}
