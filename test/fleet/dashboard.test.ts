import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { type Browser, chromium, type Page } from "playwright-core";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { range } from "../../src/base/lists.ts";
import { FleetWatch } from "../../src/fleet/dashboard/watch.ts";
import type { Overview } from "../../src/fleet/index.ts";
import { eventually, startCommand } from "../edge/support.ts";
import { ROOT } from "../support/scratch.ts";
import { execute } from "../support/tools.ts";
import { drifted, NOW, overviewFrom, pipelineOf, STABLE, sightingOf } from "./sightings.ts";
import { describeWithBroker, startFleet } from "./support.ts";

describeWithBroker("the dashboard, in Chromium", () => {
  let browser: Browser;
  beforeAll(async () => {
    browser = await chromium.launch({
      executablePath: execute(ROOT, "sh", "-c", "command -v chromium").trim(),
      args: ["--disable-gpu", "--disable-background-networking"],
    });
  });
  afterAll(() => browser.close());

  /** The test fails if the page throws, or breaks its content security policy. */
  async function open(url: string, width = 1280): Promise<Page> {
    const page = await browser.newPage({ viewport: { width, height: 700 } });
    const faults: unknown[] = [];
    page.on("pageerror", (error) => faults.push(error));
    page.on("console", (message) => /Security Policy/.test(message.text()) && faults.push(message.text()));
    page.setDefaultTimeout(90_000);
    onTestFinished(async () => {
      await page.close();
      expect(faults).toEqual([]);
    });
    await page.goto(url);
    return page;
  }

  const shows = (page: Page, selector: string, text: string | RegExp): Promise<void> =>
    page.locator(selector, { hasText: text }).first().waitFor();

  async function startServer(...args: string[]) {
    const { child, closed } = startCommand(["fleet", ...args, "--port", "0", "--json"]);
    onTestFinished(() => void child.kill("SIGCONT"));
    const { dashboard } = JSON.parse((await once(createInterface(child.stdout), "line"))[0]);
    return { child, closed, dashboard: dashboard as string };
  }

  /** The page's script is only in the build. */
  async function serve(overview: Overview, token?: string) {
    const { dashboardServer }: typeof import("../../src/fleet/dashboard/server.ts") = await import(
      join(ROOT, "build/fleet/dashboard/server.js")
    );
    const watch = new FleetWatch();
    const server = dashboardServer(watch, { port: 0, token });
    onTestFinished(() => server.close());
    watch.take(overview);
    return { watch, url: await server.listen() };
  }

  it("shows a dead node and a stopped feed after a restart, and the age and cause of each outage", async () => {
    const fleet = await startFleet();
    const { desks, served } = await fleet.nodes(await fleet.connect(), 2);
    await served[1].kill();
    desks[0].steer({ until: 0 });
    const { result } = await fleet.command("status");
    expect(result.nodes).toMatchObject([{ node: "n0" }, { node: "n1", present: false, lastSeen: expect.any(Number) }]);
    expect(result.attention[0]).toMatchObject({ kind: "silent", severity: "fault", node: "n1" });

    await fleet.broker.stop();
    const control = await startServer("control", "--dir", fleet.dir, "--broker", fleet.broker.url);
    const page = await open(control.dashboard);
    await shows(page, "#notice", /Nothing is known of the fleet: cannot use the broker at 127/);
    await fleet.restartBroker();
    await shows(page, "#state", "live");
    await shows(page, "dd", "1 of 2");
    await shows(page, "tr", /n1.*silent last seen \d+ (s|min) ago/s);
    await shows(page, "tr", /n0.*feed down the feed of alpha has been silent/s);

    await page.locator("h1").selectText();
    control.child.kill("SIGSTOP");
    await shows(page, "#notice", /is \d+ s old: the dashboard's server does not answer/);
    expect(await page.evaluate("getComputedStyle(document.querySelector('#nodes')).filter")).toBe("grayscale(1)");
    expect(await page.title()).toMatch(/^\(\d+ s old\) test: /);
    control.child.kill("SIGCONT");
    await shows(page, "#state", "live");

    await fleet.broker.stop("SIGKILL");
    await shows(page, "#notice", /is \d+ s old: .*broker/);
    expect((await fetch(`${control.dashboard}/status`)).status).toBe(503);
    await page.reload();
    await shows(page, "#notice", /is \d+ s old: .*broker/);
    await shows(page, "dd", "1 of 2");

    control.child.kill("SIGTERM");
    expect(await control.closed).toEqual([0, null]);
    await shows(page, "#notice", /is \d+ s old: the dashboard's server cannot be reached/);
  });

  it("shows the demo's nodes and its rollout", async () => {
    const { dashboard, child, closed } = await startServer("demo", "--nodes", "2");
    const page = await open(dashboard);
    await shows(page, "dd", "2 of 2");
    await shows(page, ".stages", /shadow.*passed/);
    child.kill("SIGTERM");
    expect(await closed).toEqual([0, null]);
  });

  it("keeps selection, scroll, focus and the open node while 1,000 nodes change, at 390 px", async () => {
    const fleetAt = (second: number, silent: readonly number[]): Overview =>
      overviewFrom(
        range(1000).map((i) =>
          sightingOf(`n${i}`, { present: !silent.includes(i), time: NOW + 1000 * second }, { ticks: 7 * second }),
        ),
        [pipelineOf()],
        NOW + 1000 * second,
      );
    const { watch, url } = await serve(fleetAt(0, []));
    const page = await open(url, 390);
    await page.locator("#find").pressSequentially("n2");
    await shows(page, "tbody tr:first-child", /^\s*n2/);
    await page.evaluate(
      "document.querySelector('#find').focus(); getSelection().selectAllChildren(document.querySelector('#row-key-of-n25-alpha code')); document.querySelector('.scroll').scrollLeft = 120",
    );
    const held =
      "[String(getSelection()), document.querySelector('.scroll').scrollLeft, document.activeElement.id, document.querySelector('#find').value]";
    const before = await page.evaluate(held);
    expect(before).toEqual([STABLE.id.slice(0, 12), 120, "find", "n2"]);
    watch.take(fleetAt(1, [25, 299]));
    await shows(page, "tbody tr:first-child", /n25.*silent/s);
    expect(await page.evaluate(held)).toEqual(before);
    expect(
      await page
        .locator("tbody th")
        .allTextContents()
        .then((names) => names.slice(0, 4)),
    ).toEqual(["n25", "n299", "n2", "n20"]);
    expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(390);

    await page.locator("tbody").getByText("n25", { exact: true }).click();
    await shows(page, "aside .events", "silent: last seen");
    watch.take(fleetAt(2, []));
    await shows(page, "aside .events", "cleared: silent");
    expect(await page.evaluate("document.activeElement.id")).toBe("panel-n25");
    await page.keyboard.press("Escape");
    await eventually(async () => expect(await page.locator("aside").count()).toBe(0));
    expect(await page.evaluate("document.activeElement.textContent")).toBe("n25");
  });

  it("keeps what nodes and users write as text, behind a token", async () => {
    const markup = `"><img src=x onerror="document.title=1">${"w".repeat(200)}`;
    const progress = { attempt: 1, phase: "done", verdict: "fail", reason: markup } as const;
    const node = sightingOf("n0", { faults: [markup] }, { ...drifted(markup), progress, feedFaults: [markup] });
    const pipeline = pipelineOf({ stage: "aborted", reason: markup, release: { ...STABLE, note: markup } });
    const token = "a-token-that-is-long-enough-0123456789";
    const { url } = await serve(overviewFrom([node], [pipeline]), token);
    const page = await open(`${url.replace("//", `//any:${token}@`)}/#node=n0`, 390);
    for (const part of ["#attention", ".pipelines", "tbody", "aside"]) await shows(page, part, markup);
    await page.evaluate(`location.hash = ${JSON.stringify(`${new URLSearchParams({ find: markup, node: markup })}`)}`);
    await shows(page, "aside h2", markup);
    expect(await page.locator("img").count()).toBe(0);
    expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(390);
  });
}, ["chromium --version"]);
