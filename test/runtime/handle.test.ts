import { expect, test } from "vitest";
import { compile } from "../../src/index.ts";
import { AdoptedStream, adoptPort, handleOf } from "../../src/runtime/native/handle.ts";
import { lookUp } from "../edge/support.ts";
import { node, writeModel } from "../support/onnx-writer.ts";

test("an adopted stream answers as its owner would, and shares its memory", async () => {
  const spec = { inputs: { x: [1, 3, 2] }, nodes: [node("y", "ReduceSum", "x")], outputs: ["y"] };
  const owner = (await compile(writeModel(spec), { window: { x: 1 } })).createStream();
  const { call, inputs, outputs } = structuredClone(handleOf(owner));
  const stream = new AdoptedStream(call);
  const answers = [1, 2, 3, 4].map((value) => {
    (adoptPort(inputs.x) as Float32Array).fill(value);
    const answer = [stream.tick(), adoptPort(outputs.y)[0]];
    stream.prepare();
    return answer;
  });
  expect(answers).toEqual([
    ["warming", Number.NaN],
    ["warming", Number.NaN],
    ["ready", 12],
    ["ready", 18],
  ]);
  stream.push();
  owner.tick({ x: [5, 5] });
  expect(owner.outputs.y[0]).toBe(26);
  stream.reset();
  expect(owner.tick()).toBe("warming");
});

test("an adopted session throws the message that its owner does, and runs again", async () => {
  const owner = (await compile(writeModel(lookUp))).createSession();
  const session = new AdoptedStream(handleOf(owner).call);
  owner.inputs.x.set([0, 1000]);
  expect(() => owner.run()).toThrow(/index/);
  expect(() => session.tick()).toThrow(/index/);
  owner.inputs.x.set([0, 200]);
  expect([session.tick(), owner.outputs.y[0]]).toEqual(["ready", 2]);
});
