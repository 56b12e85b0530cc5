// Signal processing operators, such as the discrete Fourier transform.
import type { Node } from "../../../graph/node.ts";
import type { Ops } from "../../../graph/ops.ts";
import { check } from "../../checks.ts";
import { axisIn, type Family, type Lowering, type OperatorCall } from "../call.ts";
import { convert, elementType } from "../element-types.ts";
import { addAxis, padOrCrop, table } from "./common.ts";
import { conjugate, spectrumOf } from "./fourier.ts";
import { windowsOf } from "./windows.ts";

/** Any length up to this, even a prime, stays within the limits on tables and on computing constants. */
const MAX_LENGTH = 2 ** 18;

/** `c0 - c1·cos(t) + c2·cos(2t) - ...` over one period. */
function cosineWindow(coefficientsOf: (call: OperatorCall) => number[]): Lowering {
  return (ops, call) => {
    const size = call.integer(0, "size");
    const coefficients = coefficientsOf(call);
    const period = call.flag("periodic", true) ? size : size - 1;
    const window = table(ops, "float64", [size], (i) =>
      coefficients.reduce((sum, c, k) => sum + (-1) ** k * c * Math.cos((2 * Math.PI * k * i) / period), 0),
    );
    return convert(ops, window, elementType(call.int("output_datatype", 1)));
  };
}

/**
 * Transforms `x`, which is [..., samples, 1 or 2] for real or complex numbers. A one-sided transform has only the
 * lower half of the spectrum: as its result, or as its input if it is the inverse, whose result is then real.
 */
function fourier(ops: Ops, x: Node, length: number, inverse: boolean, oneSided: boolean): Node {
  check(length > 0 && length <= MAX_LENGTH, `its length is ${length}, but must be from 1 to ${MAX_LENGTH}`);
  const axis = x.shape.length - 2;
  const parts = x.shape[x.shape.length - 1];
  check(
    parts === 1 || parts === 2,
    "the last axis of its input must hold a real number, or a real and an imaginary part",
  );
  const half = Math.floor(length / 2) + 1;
  // Most bins are sums that all but cancel, which float32 would leave as noise.
  const signal = ops.cast(x, "float64");
  if (!inverse) return ops.cast(spectrumOf(ops, signal, length, oneSided ? half : length, -1), x.dtype);
  const scaledInverse = (spectrum: Node): Node =>
    ops.cast(ops.mul(spectrumOf(ops, spectrum, length, length, 1), 1 / length), x.dtype);
  if (!oneSided) return scaledInverse(signal);
  const lower = padOrCrop(ops, signal, axis, 0, half - x.shape[axis], 0);
  const upper = conjugate(ops, ops.slice(lower, axis, length - half, length - half, -1));
  return ops.slice(scaledInverse(ops.concat([lower, upper], axis)), axis + 1, 0, 1);
}

function dft(ops: Ops, call: OperatorCall): Node {
  const x = call.input(0, 2);
  const inverse = call.flag("inverse");
  const oneSided = call.flag("onesided");
  const last = x.shape.length - 2;
  const axis = call.optional(2)
    ? axisIn(x.shape.length, call.integer(2, "axis"))
    : call.axis(x, call.opset < 20 ? 1 : -2);
  check(axis <= last, "it cannot transform the last axis, which holds real and imaginary parts");
  const usual = inverse && oneSided ? 2 * (x.shape[axis] - 1) : x.shape[axis];
  const length = call.optional(1) ? call.integer(1, "dft_length") : usual;
  return ops.moveAxis(fourier(ops, ops.moveAxis(x, axis, last), length, inverse, oneSided), last, axis);
}

function stft(ops: Ops, call: OperatorCall): Node {
  const signal = call.input(0, 2, 3);
  const stride = call.integer(1, "frame_step");
  const window = call.optional(2, 1, 1);
  const size = call.optional(3) ? call.integer(3, "frame_length") : (window?.shape[0] ?? signal.shape[1]);
  check(stride > 0 && size > 0, "its frame step and length must be positive");
  const channels = signal.shape.length === 2 ? addAxis(ops, signal, 1) : ops.moveAxis(signal, 2, 1);
  const frames = windowsOf(ops, channels, [{ size, stride, dilation: 1, before: 0, after: 0 }]);
  return fourier(
    ops,
    ops.moveAxis(window ? ops.mul(frames, window) : frames, 1, 3),
    size,
    false,
    call.flag("onesided", true),
  );
}

const LENGTH_NOTE = `A fast Fourier transform in float64, for any length up to ${MAX_LENGTH}.`;

export const signals: Family = {
  title: "Signal processing",
  operators: {
    DFT: dft,
    STFT: stft,
    HannWindow: cosineWindow(() => [0.5, 0.5]),
    BlackmanWindow: cosineWindow(() => [0.42, 0.5, 0.08]),
    HammingWindow: cosineWindow((call) =>
      call.opset < 29 ? [25 / 46, 21 / 46] : [call.float("alpha", 0.54), call.float("beta", 0.46)],
    ),
  },
  notes: { DFT: LENGTH_NOTE, STFT: LENGTH_NOTE },
};
