import { createWriteStream, existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { getHFHubCachePath, getRepoFolderName, HUB_URL, HubApiError, listFiles, modelInfo } from "@huggingface/hub";
import { PretickError } from "../../base/errors.ts";
import { replaceFile } from "../../runtime/files.ts";
import { architectureOf } from "./architecture.ts";
import { FILES, readJson, readText, refuseMissing, shardsIn } from "./folder.ts";

const HUB_NAME = /^\w[\w.-]*(\/\w[\w.-]*)?$/;
const COMMIT = /^[0-9a-f]{40}$/;

/** `done` goes from 0 to 1 for each thing that is being done. */
export type OnProgress = (progress: { readonly done: number; readonly doing: string }) => void;

function isComplete(folder: string): boolean {
  const needed = [FILES.config, FILES.tokenizer, FILES.tokenizerConfig, ...(shardsIn(folder) ?? [FILES.weights])];
  return needed.every((file) => existsSync(join(folder, file)));
}

/** The folder that `model` names, or else that of its download, in the cache that Hugging Face's own tools use. */
export async function locateModel(model: string, onProgress?: OnProgress): Promise<string> {
  if (existsSync(model)) return model;
  if (!HUB_NAME.test(model))
    throw new PretickError(`there is no folder ${model}, and it is not a Hugging Face name such as owner/model`);
  const home = join(getHFHubCachePath(), getRepoFolderName({ type: "model", name: model }));
  const commit = readText(home, "refs/main")?.trim() ?? "";
  const known = join(home, "snapshots", commit);
  if (COMMIT.test(commit) && isComplete(known)) return known;
  const missing = `${model} is not a folder, and has not been downloaded`;
  if (/^(1|true|yes|on)$/i.test(process.env.HF_HUB_OFFLINE ?? ""))
    throw new PretickError(`${missing}. HF_HUB_OFFLINE forbids downloading it`);
  return download(model, home, onProgress).catch((cause: Error) => {
    if (cause instanceof PretickError) throw cause;
    const reason =
      cause instanceof HubApiError
        ? `Hugging Face answers ${cause.statusCode}: check the name, and for a gated or private model set HF_TOKEN`
        : `The download failed (${(cause.cause as Error | undefined)?.message || cause.message}): check the network`;
    throw new PretickError(`${missing}. ${reason}`, { cause });
  });
}

async function download(name: string, home: string, onProgress?: OnProgress): Promise<string> {
  const access = { hubUrl: process.env.HF_ENDPOINT || HUB_URL, accessToken: process.env.HF_TOKEN || undefined };
  const { sha: revision = "" } = await modelInfo({ name, revision: "main", additionalFields: ["sha"], ...access });
  if (!COMMIT.test(revision)) throw new Error("the server names no commit");
  const folder = join(home, "snapshots", revision);
  for (const path of [folder, join(home, "refs")]) await mkdir(path, { recursive: true });

  const sizes = new Map<string, number>();
  for await (const { path, size } of listFiles({ repo: name, revision, ...access })) sizes.set(path, size);

  /** Tells whether the model has that file. */
  const fetchFile = async (path: string): Promise<boolean> => {
    if (existsSync(join(folder, path))) return true;
    const size = sizes.get(path);
    if (size === undefined) return false;
    // The library's own download needs headers that mirrors leave out.
    const url = `${access.hubUrl}/${name}/resolve/${revision}/${encodeURIComponent(path)}`;
    const headers = access.accessToken ? { authorization: `Bearer ${access.accessToken}` } : undefined;
    const { ok, status, body } = await fetch(url, { headers });
    if (!ok || !body) throw new HubApiError(url, status);
    const counted = async function* (): AsyncGenerator<Uint8Array> {
      let bytes = 0;
      for await (const chunk of body) {
        bytes += chunk.length;
        onProgress?.({ done: bytes / size, doing: `downloading ${path}` });
        yield chunk;
      }
      if (bytes < size) throw new Error(`${path} was cut short`);
    };
    await replaceFile(join(folder, path), (draft) => pipeline(counted, createWriteStream(draft, { flush: true })));
    return true;
  };

  // What cannot run is refused before its weights are fetched. They come last, so that they mark a folder as complete.
  await fetchFile(FILES.config);
  architectureOf(readJson(folder, FILES.config) ?? refuseMissing(name, FILES.config), name);
  if (!(await fetchFile(FILES.tokenizer))) refuseMissing(name, FILES.tokenizer);
  await Promise.all([FILES.tokenizerConfig, FILES.generation, FILES.chatTemplate].map(fetchFile));
  if (!(await fetchFile(FILES.weights))) await fetchFile(FILES.index);
  for (const shard of shardsIn(folder) ?? []) await fetchFile(shard);
  await replaceFile(join(home, "refs/main"), (draft) => writeFile(draft, revision));
  return folder;
}
