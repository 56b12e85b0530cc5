// A drop-in for ONNX Runtime's JavaScript API, with Pretick as its backend.
import * as common from "onnxruntime-common";
import { Handler } from "./handler.ts";

export * from "onnxruntime-common";

const BACKEND = "pretick";

// With a negative priority it serves only those who ask for it, so the real runtime can share the process.
common.registerBackend(BACKEND, { init: async () => {}, createInferenceSessionHandler: Handler.open }, -1);

const isOptions = (value: unknown): value is object => typeof value === "object" && value !== null;

/** ONNX Runtime's own `create`, in all its forms, with Pretick in place of whichever providers were asked for. */
function create(source: unknown, ...rest: unknown[]): Promise<common.InferenceSession> {
  const options = { ...rest.find(isOptions), executionProviders: [BACKEND] };
  const [offset, length] = rest;
  const span = typeof offset === "number" ? [offset, length ?? (source as ArrayBuffer).byteLength - offset] : [];
  return Reflect.apply(common.InferenceSession.create, undefined, [source, ...span, options]);
}

export const InferenceSession: typeof common.InferenceSession = new Proxy(common.InferenceSession, {
  get: (target, key) => (key === "create" ? create : Reflect.get(target, key)),
});

export type InferenceSession = common.InferenceSession;

export declare namespace InferenceSession {
  type FeedsType = common.InferenceSession.FeedsType;
  type FetchesType = common.InferenceSession.FetchesType;
  type OnnxValueMapType = common.InferenceSession.OnnxValueMapType;
  type ReturnType = common.InferenceSession.ReturnType;
  type RunOptions = common.InferenceSession.RunOptions;
  type SessionOptions = common.InferenceSession.SessionOptions;
  type ValueMetadata = common.InferenceSession.ValueMetadata;
}

export const listSupportedBackends = (): { name: string; bundled: boolean }[] => [{ name: "cpu", bundled: true }];
