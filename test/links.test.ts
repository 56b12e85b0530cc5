// Every link from a page to a file of the project, or to a heading in one, must resolve.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { ROOT, scratchFile } from "./support/scratch.ts";

const proseOf = (path: string): string => readFileSync(path, "utf8").replace(/^ *```.*?^ *```$/gms, "");

/** As GitHub makes them: in lower case and without punctuation, and numbered where a heading is repeated. */
function anchorsOf(path: string): string[] {
  const names = [...proseOf(path).matchAll(/^#+ (.*)$/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-"),
  );
  return names.map((name, i) => {
    const earlier = names.slice(0, i).filter((other) => other === name).length;
    return earlier > 0 ? `${name}-${earlier}` : name;
  });
}

function brokenLinks(page: string): string[] {
  const prose = proseOf(page).replace(/`[^`\n]*`/g, "");
  const links = [...prose.matchAll(/\]\((?![a-z]+:)([^)\s]+)\)/g)].map(([, link]) => link);
  return links.filter((link) => {
    const [file, anchor] = link.split("#");
    const target = file === "" ? page : join(dirname(page), file);
    return !existsSync(target) || (anchor !== undefined && !anchorsOf(target).includes(anchor));
  });
}

test("the links of every page resolve", () => {
  const docs = readdirSync(join(ROOT, "docs")).filter((name) => name.endsWith(".md"));
  const pages = ["README.md", "CHANGELOG.md", "bench/README.md", ...docs.map((name) => `docs/${name}`)];
  expect(pages.flatMap((page) => brokenLinks(join(ROOT, page)).map((link) => `${page}: ${link}`))).toEqual([]);
});

test("a missing file or heading is noticed", () => {
  const page = scratchFile("page.md", "# A `b`, c\n[1](#a-b-c) [2](page.md#d) [3](other.md) [4](https://example.com)");
  expect(brokenLinks(page)).toEqual(["page.md#d", "other.md"]);
});
