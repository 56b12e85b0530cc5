import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { type AddressInfo, connect, createServer } from "node:net";
import { join } from "node:path";
import { inspect } from "node:util";
import { Kvm } from "@nats-io/kv";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { range } from "../../src/base/lists.ts";
import { fileRef } from "../../src/edge/internal.ts";
import { type BrokerOptions, connectionOptions } from "../../src/fleet/broker.ts";
import { followQuorum, Keyring, Signer } from "../../src/fleet/index.ts";
import { isTooOld } from "../../src/fleet/nats/versions.ts";
import { Desk, eventually, linear, startCommand } from "../edge/support.ts";
import { scratchFolder } from "../support/scratch.ts";
import { execute } from "../support/tools.ts";
import { CURRENT, connectTo, describeWithCurrent, freePorts, infoOf, read, startServer } from "./cluster-support.ts";

const MEBIBYTE = 2 ** 20;

/** A CA, and a certificate from it for each name. */
function certificates(names: Record<string, string>): (file: string) => string {
  const dir = scratchFolder();
  const make = (name: string, more: string): string =>
    execute(
      dir,
      "openssl",
      ...`req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name} -keyout ${name}.key -out ${name}.pem${more}`.split(
        " ",
      ),
    );
  make("ca", "");
  for (const [name, subject] of Object.entries(names))
    make(name, ` -CA ca.pem -CAkey ca.key -addext subjectAltName=${subject} -addext basicConstraints=CA:FALSE`);
  return (file) => join(dir, file);
}

test("versions are compared by their numbers", () => {
  const versions = ["2.9.10", "2.10.29", "2.11.0", "2.12.0-RC.1", "2.100.0", "3.0.0"];
  expect(versions.filter(isTooOld)).toEqual(["2.9.10", "2.10.29"]);
});

test.each<[BrokerOptions, RegExp]>([
  [{ broker: "nats://ada:s3cret,more@a" }, /must be a URL/],
  [{ broker: "nats://ada:1/s3cret@a" }, /must be a URL/],
  [{ broker: "nats://s3cret,more@a" }, /first address must have/],
  [{ broker: "nats://ada:s3cret@a,nats://bob:s3cret@b" }, /first address must have/],
  [{ broker: "https://s3cret@a" }, /must be a URL/],
  [{ broker: "a,,b" }, /must be a URL/],
  [{ creds: "-----BEGIN NATS USER JWT-----\ns3cret" }, /--creds takes a file's path/],
  [{ brokerCert: "a.pem" }, /both --broker-cert and --broker-key/],
  [{ brokerCa: import.meta.filename }, /as a CA's certificate in PEM/],
  [{ domain: "a.b" }, /one word/],
  [{ replicas: 0 }, /from 1 to 5/],
  [{ replicas: 6 }, /from 1 to 5/],
  [{ bucketSize: 100 }, /at least 1 MiB/],
])("%j is refused, and no secret is repeated", async (options, reason) => {
  const error = await (async () => connectionOptions(options))().catch((error) => error);
  expect(error.message).toMatch(reason);
  expect(inspect(error)).not.toContain("s3cret");
});

test("the first address's login serves for all, and one tls:// turns TLS on for all", () => {
  expect(connectionOptions({ broker: "ada:a%2Cb@a:1, tls://b:2,nats://ada:a%2Cb@[::1]" })).toMatchObject({
    servers: ["a:1", "b:2", "[::1]"],
    user: "ada",
    pass: "a,b",
    tls: {},
  });
});

describeWithCurrent("the broker", () => {
  test("takes a CA, a client certificate and a domain from nodes, commands and a quorum", async () => {
    const at = certificates({ server: "IP:127.0.0.1", client: "DNS:client", stranger: "DNS:elsewhere" });
    const foreign = certificates({ client: "DNS:client" });
    const serve = (name: string) =>
      startServer(`jetstream { domain: hub }
          tls { cert_file: "${at(`${name}.pem`)}", key_file: "${at(`${name}.key`)}", ca_file: "${at("ca.pem")}", verify: true, timeout: 30 }`);
    const { url: broker } = await serve("server");
    const options = { broker, brokerCa: at("ca.pem"), brokerCert: at("client.pem"), brokerKey: at("client.key") };
    // These take the whole of the connection's timeout, so they begin now.
    const hungUpOn = [{}, { brokerCert: foreign("client.pem"), brokerKey: foreign("client.key") }].map((client) =>
      connectTo({ broker, brokerCa: at("ca.pem"), ...client }).catch(({ message }) => message),
    );
    const flags = ["--broker", broker, "--broker-ca", at("ca.pem"), "--broker-cert", at("client.pem")];
    flags.push("--broker-key", at("client.key"), "--domain", "hub");
    const dir = scratchFolder();
    const trust = join(dir, "keyring.json");
    await Keyring.found("test", "ada", Signer.create(join(dir, "operator.key")).publicKey).save(trust);

    const { key } = await new Desk(linear(1)).serve(["--name", "n0", "--trust", trust, ...flags]);
    const { closed } = startCommand(["fleet", "enroll", `n0=${key}`, "--dir", dir, "--bucket-size", "3", ...flags]);
    const keyring = Keyring.read(trust);
    expect((await closed)[0]).toBe(0);
    await eventually(() => expect(Keyring.read(trust).changes).toHaveLength(keyring.changes.length + 1));
    const watcher = await connectTo(options);
    expect((await infoOf(watcher, "test-files")).config.max_bytes).toBe(3 * MEBIBYTE);
    const status = z.object({ text: z.string() });
    const taken: number[] = [];
    watcher.subscribe(["status", "n0"], status, ({ text }) => taken.push(JSON.parse(text).keys));
    await eventually(() => expect(taken).toContain(keyring.changes.length + 1));
    const quorum = { keyring, pipeline: "alpha", nodes: ["n0", "n1", "n2"], every: 1000, deadline: 1000 };
    await (await followQuorum({ ...options, ...quorum, domain: "hub" }, () => {})).close();
    expect(keyring.authorizedName("status", key)).toBe("n0");

    const refusals: [BrokerOptions, RegExp][] = [
      [{ brokerCa: undefined }, /certificate/],
      [{ brokerKey: at("server.key") }, /as a certificate and its key in PEM/],
      [{ brokerKey: readFileSync(at("client.key"), "utf8") }, /^--broker-key takes a file's path, not its contents$/],
      [{ broker: (await serve("stranger")).url }, /does not match certificate/],
      [{ broker: (await startServer("")).url }, /does not support 'tls'/],
    ];
    for (const [change, reason] of refusals) await expect(connectTo({ ...options, ...change })).rejects.toThrow(reason);
    expect(await hungUpOn[0]).toMatch("it requires a client certificate");
    expect(await hungUpOn[1]).toMatch("it did not accept the client certificate");
  });

  test("is reached in another domain, through a leaf node", async () => {
    const [port] = await freePorts(1);
    const hub = await startServer(`jetstream { domain: hub }\nleafnodes { listen: "127.0.0.1:${port}" }`);
    const leaf = await startServer(`server_name: edge\njetstream { domain: edge }
        leafnodes { remotes: [{ url: "nats://127.0.0.1:${port}" }] }`);
    const far = await eventually(() => connectTo({ broker: leaf.url, domain: "hub" }));
    const bytes = randomBytes(600_000);
    expect(await far.replace("a", 1)).toBe(true);
    await far.upload(fileRef(bytes), bytes);
    const [atHub, atLeaf] = await Promise.all([hub, leaf].map(({ url }) => connectTo({ broker: url })));
    expect([await read(atHub, "a"), await read(atLeaf, "a"), atLeaf.warning]).toEqual([1, undefined, undefined]);
    expect(bytes.equals(await atHub.download(fileRef(bytes)))).toBe(true);
    await expect(connectTo({ broker: leaf.url, domain: "moon" })).rejects.toThrow("is there a JetStream domain moon?");
  });

  for (const [age, program] of [
    ["current", CURRENT],
    ["Debian's", "nats-server"],
  ]) {
    test(`gets a size where the account requires one, and makes room when full (${age})`, async () => {
      const { port } = await startServer(
        `accounts { desk { jetstream { max_file: 16MiB, max_bytes_required: true }, users: [
            { user: ada, password: s3cret },
            { user: node, password: s3cret, permissions { publish { deny: "$JS.API.STREAM.CREATE.>" } } } ] } }`,
        program,
      );
      const as = (user: string, password = "s3cret") => ({ broker: `nats://${user}:${password}@127.0.0.1:${port}` });
      const refusal = await connectTo(as("ada", "s3cret2")).catch((error) => error);
      expect(refusal.message).toMatch(/Authorization Violation/);
      expect(inspect(refusal, { depth: 9 })).not.toContain("s3cret");
      const node = await connectTo(as("node"), "test", false);
      await expect(read(node, "a")).rejects.toThrow("pretick-test-state is missing, and this account may not make it");

      const broker = await connectTo(as("ada"));
      expect((await infoOf(broker, "test-files")).config.max_bytes).toBe(4 * MEBIBYTE);
      const files = range(5).map(() => randomBytes(1.2 * 1e6));
      const upload = (i: number): Promise<void> => broker.upload(fileRef(files[i]), files[i]);
      const has = (bytes: Uint8Array): Promise<boolean> => node.download(fileRef(bytes)).then(Boolean, () => false);
      for (const i of range(3)) await upload(i);
      await broker.replace("orders.alpha", { text: JSON.stringify(fileRef(files[0])) });
      await expect(upload(3)).rejects.toThrow(/no room for 1200000 more bytes in pretick-test-files.*--bucket-size/);
      expect(await Promise.all(files.map(has))).toEqual([true, true, true, false, false]);

      await expect(connectTo({ ...as("ada"), bucketSize: MEBIBYTE })).rejects.toThrow("more than --bucket-size");
      await connectTo({ ...as("ada"), bucketSize: 5 * MEBIBYTE });
      await upload(3);
      vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 11 * 60_000 });
      onTestFinished(() => void vi.useRealTimers());
      await upload(4);
      expect(await Promise.all(files.map(has))).toEqual([true, false, false, false, true]);
    });
  }

  test("knows a write as its own when the acknowledgement is lost and another write follows", async () => {
    const server = await startServer("");
    let [mutes, cut] = [true, () => {}];
    const link = createServer((near) => {
      const far = connect(server.port, "127.0.0.1");
      near.pipe(far).pipe(near);
      for (const socket of [near, far]) socket.on("error", () => {});
      near.on("data", (bytes) => {
        if (!mutes || !bytes.includes("HPUB $KV")) return;
        far.unpipe(near);
        [mutes, cut] = [false, () => void near.destroy()];
      });
    });
    await once(link.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void link.close());
    const other = await connectTo({ broker: server.url });
    const writer = await connectTo({ broker: `127.0.0.1:${(link.address() as AddressInfo).port}` });
    const writing = writer.replace("a", "first");
    await eventually(async () => expect(await read(other, "a")).toBe("first"));
    expect(await other.replace("a", "second", 1)).toBe(true);
    cut();
    expect(await writing).toBe(true);
    expect(await other.get("a", z.string())).toEqual({ value: "second", revision: 2 });
  });

  test("takes a key that another client deleted as absent, and refuses replicas on one server", async () => {
    const { url } = await startServer("");
    const broker = await connectTo({ broker: url });
    await broker.replace("a", 1);
    await (await new Kvm(broker.connection).open("pretick-test-state")).delete("a");
    expect([await read(broker, "a"), await broker.keys("*"), await broker.replace("a", 2)]).toEqual([
      undefined,
      [],
      true,
    ]);
    await expect(connectTo({ broker: url, replicas: 3 })).rejects.toThrow("3 replicas need a cluster");
  });
}, ["openssl version", 'PATH="$PATH:/usr/sbin" nats-server --version']);
