import { Counter, exponentialBuckets, Gauge, Histogram, Registry } from "prom-client";
import type { Service } from "./service.ts";

export interface ServerMetrics {
  readonly registry: Registry;
  /** Counts an inference request. `status` is HTTP's, for gRPC too. */
  record(protocol: "http" | "grpc", status: number, millis: number): void;
}

export function createMetrics(service: Service): ServerMetrics {
  const registry = new Registry();
  const registers = [registry];
  registry.setDefaultLabels({ model: service.name });
  const gauge = (name: string, help: string, read: () => number): Gauge =>
    new Gauge({
      name,
      help,
      registers,
      collect() {
        this.set(read());
      },
    });
  gauge("pretick_model_version", "1, and one more for each load", () => service.version.number);
  gauge("pretick_queue_length", "Jobs that wait for their turn", () => service.queue.length);
  gauge("pretick_sequences", "Open sequences", () => service.sequences.size);
  gauge("process_resident_memory_bytes", "Memory in use", () => process.memoryUsage.rss());
  new Counter({
    name: "pretick_failed_loads_total",
    help: "Loads that left the old version in place",
    registers,
    collect() {
      this.reset();
      this.inc(service.failedLoads);
    },
  });
  const requests = new Counter({
    name: "pretick_requests_total",
    help: "Inference requests, by their HTTP status",
    labelNames: ["protocol", "status"],
    registers,
  });
  const seconds = new Histogram({
    name: "pretick_request_seconds",
    help: "From a request's arrival to its answer, for those that succeed",
    labelNames: ["protocol"],
    buckets: exponentialBuckets(25e-6, 2, 18),
    registers,
  });
  return {
    registry,
    record(protocol, status, millis) {
      requests.inc({ protocol, status });
      if (status === 200) seconds.observe({ protocol }, millis / 1000);
    },
  };
}
