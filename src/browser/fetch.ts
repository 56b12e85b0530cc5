import { PretickError } from "../base/errors.ts";
import type { ModelSource } from "../runtime/files.ts";
import { kindOf, show } from "../runtime/show.ts";

/** A browser would wait for minutes. A download may take any time while bytes keep coming. */
const SILENCE_SECONDS = 30;

/** Many servers answer an unknown path with a page of their own, and the status 200. */
const isWebPage = (bytes: Uint8Array): boolean =>
  /^\s*<(!doctype|!--|html|head|body|title|meta|h1)/i.test(new TextDecoder().decode(bytes.subarray(0, 256)));

async function download(url: string | URL): Promise<Uint8Array> {
  const abort = new AbortController();
  const unlessSilent = <T>(next: Promise<T>): Promise<T> => {
    const silence = new Error(`the server sent nothing for ${SILENCE_SECONDS} s`);
    const timer = setTimeout(() => abort.abort(silence), 1000 * SILENCE_SECONDS);
    return next.finally(() => clearTimeout(timer));
  };
  try {
    const response = await unlessSilent(fetch(url, { signal: abort.signal }));
    if (!response.ok) throw new Error(`the server answered ${response.status}`);
    const chunks: Uint8Array[] = [];
    for (const reader = response.body?.getReader(); reader; ) {
      const { done, value } = await unlessSilent(reader.read());
      if (done) break;
      chunks.push(value);
    }
    return new Uint8Array(await new Blob(chunks).arrayBuffer());
  } catch (cause) {
    if (abort.signal.aborted) throw abort.signal.reason;
    // This is how `fetch` fails, and its words say no more.
    if (cause instanceof TypeError)
      throw new Error(`the connection failed, or the browser refused it (${cause.message})`, { cause });
    throw cause;
  }
}

const unreadable = (url: string | URL, cause: Error): PretickError =>
  new PretickError(`cannot read the model ${url}: ${cause.message}`, { cause });

/** Gets a model's bytes, and decodes them. In a browser a string is a URL, which every fault then names. */
export async function readSource<T>(source: ModelSource, decode: (bytes: Uint8Array) => T): Promise<T> {
  if (kindOf(source) === "Uint8Array") return decode(source as Uint8Array);
  if (kindOf(source) === "ArrayBuffer") return decode(new Uint8Array(source as ArrayBuffer));
  if (typeof source !== "string" && !(source instanceof URL))
    throw new PretickError(`a model is a URL or bytes, not ${show(source)}`);
  const bytes = await download(source).catch((cause: Error) => Promise.reject(unreadable(source, cause)));
  try {
    if (bytes.length === 0) throw new PretickError("the file is empty");
    if (isWebPage(bytes)) throw new PretickError("the server sent a web page in its place; check the path");
    return decode(bytes);
  } catch (cause) {
    throw cause instanceof PretickError ? unreadable(source, cause) : cause;
  }
}
