// grpc.health.v1.Health, which Kubernetes, Envoy and gRPC's own load balancers ask.
import { integer, message, repeated, single, string } from "../formats/protobuf.ts";
import { show } from "../runtime/values.ts";
import { Refusal } from "../service/access.ts";
import type { Cancellation } from "./cancellation.ts";
import type { GrpcMethod } from "./grpc-call.ts";
import { INFERENCE_SERVICE, parse } from "./grpc-messages.ts";
import { stopping } from "./queue.ts";

const HEALTH_SERVICE = "grpc.health.v1.Health";
/** The empty name is the whole server. The model's name is not here, because these calls need no token. */
const SERVICES = ["", INFERENCE_SERVICE, HEALTH_SERVICE];
const [SERVING, NOT_SERVING, SERVICE_UNKNOWN] = [1, 2, 3];
export const MAX_WATCHES = 4096;

const REQUEST = message({ service: single(1, string, "") });
const RESPONSE = message({ status: single(1, integer, 0) });
const LIST_RESPONSE = message({
  statuses: repeated(1, message({ key: single(1, string, ""), value: single(2, RESPONSE, undefined) })),
});

/** The server is healthy from when it listens until it begins to stop. */
export class GrpcHealth {
  readonly #watches = new Set<() => void>();
  #serving = true;

  get serving(): boolean {
    return this.#serving;
  }

  /** Tells the watches, and ends them, so that they do not hold up the shutdown. */
  stop(): void {
    this.#serving = false;
    for (const wake of this.#watches) wake();
  }

  /** By their paths. */
  methods(): Map<string, GrpcMethod> {
    const answers: Record<string, GrpcMethod["answer"]> = {
      Check: async (body) => this.#check(parse(REQUEST, body).service),
      List: async () =>
        LIST_RESPONSE.encode({ statuses: SERVICES.map((key) => ({ key, value: { status: this.#statusOf(key) } })) }),
      Watch: (body, cancellation) => this.#watch(parse(REQUEST, body).service, cancellation),
    };
    return new Map(
      Object.entries(answers).map(([name, answer]) => [`/${HEALTH_SERVICE}/${name}`, { answer, probe: true }]),
    );
  }

  #statusOf(service: string): number {
    if (!SERVICES.includes(service)) return SERVICE_UNKNOWN;
    return this.#serving ? SERVING : NOT_SERVING;
  }

  #check(service: string): Uint8Array {
    const status = this.#statusOf(service);
    if (status === SERVICE_UNKNOWN)
      throw new Refusal(404, `there is no service ${show(service)} here: ask for "" or ${INFERENCE_SERVICE}`);
    return RESPONSE.encode({ status });
  }

  async *#watch(service: string, cancellation: Cancellation): AsyncGenerator<Uint8Array> {
    if (this.#watches.size >= MAX_WATCHES)
      throw new Refusal(429, `${MAX_WATCHES} health watches are open, which is the limit: use Check`);
    let wake = (): void => {};
    const stopped = new Promise<void>((resolve) => {
      wake = resolve;
    });
    this.#watches.add(wake);
    try {
      const first = this.#statusOf(service);
      yield RESPONSE.encode({ status: first });
      if (this.#serving) await cancellation.race(stopped);
      if (first === SERVING) yield RESPONSE.encode({ status: NOT_SERVING });
      throw stopping();
    } finally {
      this.#watches.delete(wake);
    }
  }
}
