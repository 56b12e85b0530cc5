import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { loadGenerator, PretickError } from "../../src/generate/index.ts";
import { locateModel } from "../../src/generate/model/hub.ts";
import { scratchFolder } from "../support/scratch.ts";
import { tiny, variant } from "./tiny.ts";

async function refusal(promise: Promise<unknown>) {
  const error = await promise.then(
    () => undefined,
    (thrown) => thrown,
  );
  expect(error).toBeInstanceOf(PretickError);
  return error.message;
}

describe("loading from a folder", () => {
  it.each<[string, object, RegExp]>([
    ["gpt2", { model_type: "t5" }, /architecture "t5", and only "gpt2" and "llama" are supported/],
    ["gpt2", { scale_attn_by_inverse_layer_idx: true }, /unsupported scale_attn_by_inverse_layer_idx/],
    ["gpt2", { n_head: 5 }, /do not divide/],
    ["gpt2", { n_layer: 1e9 }, /unsupported n_layer/],
    ["gpt2", { n_layer: 3 }, /no tensor transformer\.h\.2\./],
    ["gpt2", { vocab_size: 301 }, /has shape \[300, 32\], but the config implies \[301, 32\]/],
    ["llama", { rope_scaling: { rope_type: "yarn" } }, /unsupported rope_scaling\.rope_type/],
    ["llama", { quantization_config: { bits: 4 } }, /quantized already/],
  ])("refuses %s with %o", async (name, changes, message) => {
    expect(await refusal(loadGenerator(variant(name, changes)))).toMatch(message);
  });

  it("names the file that is missing or damaged", async () => {
    const folder = variant("gpt2");
    const weights = join(folder, "model.safetensors");
    expect(await refusal(loadGenerator(weights))).toMatch(/is a file: give the folder/);
    truncateSync(weights, 50_000);
    expect(await refusal(loadGenerator(folder))).toMatch(/model\.safetensors: it is cut short/);
    writeFileSync(weights, "version https://git-lfs.github.com/spec/v1\n");
    expect(await refusal(loadGenerator(folder))).toMatch(/Git LFS pointer/);
    rmSync(weights);
    expect(await refusal(loadGenerator(folder))).toMatch(/has no model\.safetensors/);
    expect(await refusal(loadGenerator(join(folder, "absent")))).toMatch(/there is no folder/);
    const escaping = variant("llama", { weight_map: { a: "../model.safetensors" } }, "model.safetensors.index.json");
    expect(await refusal(loadGenerator(escaping))).toMatch(/must lie in the model's folder/);
  });

  it("refuses drafts and contexts that do not suit the model", async () => {
    const { model } = JSON.parse(readFileSync(join(tiny("draft"), "tokenizer.json"), "utf8"));
    const swapped = { ...model, vocab: { ...model.vocab, a: model.vocab.b, b: model.vocab.a } };
    const draft = variant("draft", { model: swapped }, "tokenizer.json");
    expect(await refusal(loadGenerator(tiny("gpt2"), { draft }))).toMatch(
      /different tokenizers: token \d+ is "a" in one and "b"/,
    );
    expect(await refusal(loadGenerator(tiny("gpt2"), { draft: "int8", precision: "int4" }))).toMatch(/no quicker/);
    expect(await refusal(loadGenerator(tiny("gpt2"), { context: 161 }))).toMatch(/at most 160 tokens/);
  });

  it("takes integer weights from the cache only while the file is unchanged, and reports a NaN", async () => {
    const folder = variant("draft");
    const load = async () => {
      const doings = new Set<string>();
      const model = await loadGenerator(folder, {
        precision: "int8",
        threads: 1,
        onProgress: ({ doing }) => doings.add(doing),
      });
      onTestFinished(() => model.dispose());
      return { doings, perplexity: await model.perplexity("The harbour was built for a fleet.") };
    };
    const first = await load();
    expect(first.doings).toContain(`quantizing ${folder}`);
    expect(await load()).toEqual({ doings: new Set(), perplexity: first.perplexity });
    const bytes = readFileSync(join(folder, "model.safetensors"));
    writeFileSync(join(folder, "model.safetensors"), bytes.fill(0xff, bytes.length - 2));
    expect(await refusal(load())).toMatch(/computed NaN/);
  });
});

describe("loading by name", () => {
  const COMMIT = "a".repeat(40);

  /** Serves a folder as the model `owner/tiny`. */
  async function hub(folder: string) {
    const state = { cutShort: false, asked: [] as string[] };
    const server = createServer(({ url = "" }, response) => {
      state.asked.push(url);
      const listing = readdirSync(folder).map((path) => ({
        type: "file",
        path,
        size: statSync(join(folder, path)).size,
      }));
      if (url.startsWith("/api/models/owner/tiny/"))
        return response.end(JSON.stringify(url.includes("/tree/") ? listing : { id: "owner/tiny", sha: COMMIT }));
      const path = join(folder, url.split(`/owner/tiny/resolve/${COMMIT}/`)[1] ?? "absent");
      if (!existsSync(path)) return response.writeHead(404).end();
      response.end(readFileSync(path).subarray(0, state.cutShort && path.endsWith("safetensors") ? 99 : undefined));
    }).listen(0, "127.0.0.1");
    await once(server, "listening");
    const cache = scratchFolder();
    const endpoint = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    for (const [name, value] of Object.entries({
      HF_ENDPOINT: endpoint,
      HF_HUB_CACHE: cache,
      HF_HUB_OFFLINE: "",
      HF_TOKEN: "",
    }))
      vi.stubEnv(name, value);
    const close = () => server.close().closeAllConnections();
    onTestFinished(() => {
      close();
      vi.unstubAllEnvs();
    });
    return { state, close };
  }

  it("keeps no half of a file, fetches all shards, and then needs no network", async () => {
    const { state, close } = await hub(tiny("llama"));
    state.cutShort = true;
    expect(await refusal(locateModel("owner/tiny"))).toMatch(/The download failed.*cut short/);
    state.cutShort = false;
    const folder = await locateModel("owner/tiny");
    const files = readdirSync(tiny("llama")).filter((file) => !/^(answers|logits)/.test(file));
    expect(readdirSync(folder)).toEqual(files);
    for (const file of files)
      expect(readFileSync(join(folder, file)).equals(readFileSync(join(tiny("llama"), file)))).toBe(true);
    expect(await refusal(locateModel("owner/other"))).toMatch(/answers 404: check the name/);
    close();
    expect(await locateModel("owner/tiny")).toBe(folder);
    expect(await refusal(locateModel("owner/other"))).toMatch(/has not been downloaded.*check the network/);
    vi.stubEnv("HF_HUB_OFFLINE", "1");
    expect(await refusal(locateModel("owner/other"))).toMatch(/HF_HUB_OFFLINE forbids/);
  });

  it("refuses another architecture before it fetches the weights", async () => {
    const { state } = await hub(variant("gpt2", { model_type: "bert" }));
    expect(await refusal(locateModel("owner/tiny"))).toMatch(/architecture "bert"/);
    expect(state.asked.join()).not.toContain("safetensors");
  });
});
