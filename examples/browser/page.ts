import { compile } from "pretick";

const MODEL = "../signal.onnx";

const status = document.getElementById("status") as HTMLElement;
const button = document.getElementById("tick") as HTMLButtonElement;
const odds = document.getElementById("odds") as HTMLOutputElement;

async function start(): Promise<void> {
  status.textContent = `Loading and compiling ${MODEL}…`;
  const model = await compile(MODEL, { window: { ticks: 1 } });
  const stream = model.createStream();
  let count = 0;

  /** A made-up row, in place of a feed. */
  function arrive(): void {
    count++;
    stream.inputs.ticks.set(stream.inputs.ticks.map((_, feature) => Math.sin(count + feature)));
  }

  do arrive();
  while (stream.push() === "warming");

  button.onclick = () => {
    arrive();
    stream.tick();
    odds.textContent = `tick ${count}: ${Array.from(stream.outputs.odds, (share) => share.toFixed(6)).join(" ")}`;
    stream.prepare();
  };
  button.disabled = false;
  status.textContent = `Compiled for ${model.explain().machine.instructionSet}`;
}

start().catch((error: Error) => {
  status.className = "failed";
  status.textContent = `The model did not start: ${error.message}`;
});
