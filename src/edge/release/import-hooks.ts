// Hooks for Node's module loader, which report each import that it resolves.
import type { ResolveHook } from "node:module";
import type { MessagePort } from "node:worker_threads";

export interface Import {
  readonly parentURL?: string;
  readonly specifier: string;
  readonly url: string;
}

let listener: MessagePort;

export function initialize(port: MessagePort): void {
  listener = port;
}

export const resolve: ResolveHook = async (specifier, context, next) => {
  const resolved = await next(specifier, context);
  listener.postMessage({ parentURL: context.parentURL, specifier, url: resolved.url } satisfies Import);
  return resolved;
};
