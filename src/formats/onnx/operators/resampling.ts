import { range } from "../../../base/lists.ts";
import { type DType, isFloat, sizeOf } from "../../../base/tensor.ts";
import type { Node } from "../../../graph/node.ts";
import type { Ops } from "../../../graph/ops.ts";
import { check, checkedShape } from "../../checks.ts";
import { axesIn, type Family, type OperatorCall } from "../call.ts";
import { alongAxis, table } from "./common.ts";
import { take } from "./indexing.ts";

/** How one axis changes. `scale` is as the model states it, and so need not equal `to / from`. */
interface Stretch {
  readonly from: number;
  readonly to: number;
  readonly scale: number;
}

/** Where an index of the result lies in the input. */
type Placement = (index: number, stretch: Stretch) => number;

const halfPixel: Placement = (index, { scale }) => (index + 0.5) / scale - 0.5;

const PLACEMENTS: Readonly<Record<string, Placement>> = {
  half_pixel: halfPixel,
  half_pixel_symmetric: (index, stretch) => (stretch.from - stretch.to / stretch.scale) / 2 + halfPixel(index, stretch),
  pytorch_half_pixel: (index, stretch) => (stretch.to > 1 ? halfPixel(index, stretch) : 0),
  align_corners: (index, { from, to }) => (to > 1 ? (index * (from - 1)) / (to - 1) : 0),
  asymmetric: (index, { scale }) => index / scale,
};

const ROUNDINGS: Readonly<Record<string, (place: number) => number>> = {
  round_prefer_floor: (place) => Math.ceil(place - 0.5),
  round_prefer_ceil: Math.round,
  floor: Math.floor,
  ceil: Math.ceil,
};

/** The weight of a neighbour at some distance, which is less than `radius`. */
interface Filter {
  readonly radius: number;
  readonly weight: (distance: number) => number;
}

const cubic = (a: number): Filter => ({
  radius: 2,
  weight: (d) => (d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4)),
});

function resampler(ops: Ops, call: OperatorCall): (x: Node, axis: number, stretch: Stretch) => Node {
  call.ignore("extrapolation_value");
  check(
    !call.flag("antialias") && !call.flag("exclude_outside"),
    '"antialias" and "exclude_outside" are not supported',
  );
  const early = call.opset < 11;
  const placement = early ? PLACEMENTS.asymmetric : call.choice("coordinate_transformation_mode", PLACEMENTS);
  const round = early ? undefined : call.choice("nearest_mode", ROUNDINGS);
  const linear: Filter = { radius: 1, weight: (distance) => 1 - distance };
  const filter = call.choice("mode", { nearest: undefined, linear, cubic: cubic(call.float("cubic_coeff_a", -0.75)) });

  return (x, axis, stretch) => {
    const each = (dtype: DType, value: (place: number) => number): Node =>
      table(ops, dtype, [stretch.to], (index) => value(placement(index, stretch)));
    const sample = (neighbour: (place: number) => number): Node =>
      take(
        ops,
        x,
        axis,
        each("int32", (place) => Math.min(Math.max(neighbour(place), 0), stretch.from - 1)),
      );
    // Opsets that cannot name a rounding go up along an axis that shrinks, and down along one that grows.
    if (!filter) return sample(round ?? (stretch.scale < 1 ? Math.ceil : Math.floor));
    check(isFloat(x.dtype), `it cannot interpolate ${x.dtype}`);
    const terms = range(2 * filter.radius).map((tap) => {
      const neighbour = (place: number): number => Math.floor(place) + 1 - filter.radius + tap;
      const weights = each(x.dtype, (place) => filter.weight(Math.abs(place - neighbour(place))));
      return ops.mul(sample(neighbour), alongAxis(ops, weights, x.shape.length, axis));
    });
    return terms.reduce((sum, term) => ops.add(sum, term));
  };
}

function stretchesOf(call: OperatorCall, extents: readonly number[]): Stretch[] {
  const policy = call.choice("keep_aspect_ratio_policy", {
    stretch: undefined,
    not_larger: Math.min,
    not_smaller: Math.max,
  });
  const bySize = sizeOf(call.optional(3)?.shape ?? [0]) > 0;
  const given = bySize
    ? call.integers(3, "sizes")
    : (call.find("floats", "scales") ?? call.numbers(call.opset < 11 ? 1 : 2, "scales"));
  check(
    given.length === extents.length && given.every((value) => value > 0),
    `it needs ${extents.length} positive scales or sizes`,
  );
  if (!bySize)
    return extents.map((from, i) => ({ from, to: Math.floor(Math.fround(from * given[i])), scale: given[i] }));
  const ratios = extents.map((from, i) => given[i] / from);
  const scales = ratios.map((ratio) => policy?.(...ratios) ?? ratio);
  return extents.map((from, i) => ({ from, to: Math.round(from * scales[i]), scale: scales[i] }));
}

function resize(ops: Ops, call: OperatorCall): Node {
  const { shape } = call.input(0);
  const axes = axesIn(shape.length, call.get("ints", "axes", range(shape.length)));
  const resample = resampler(ops, call);
  const stretches = stretchesOf(
    call,
    axes.map((axis) => shape[axis]),
  );
  checkedShape(stretches.map(({ to }) => to));
  // Axes that shrink go first, so that nothing in between is larger than both the input and the result.
  const changed = range(axes.length).filter((i) => stretches[i].scale !== 1);
  changed.sort((a, b) => Number(stretches[a].scale > 1) - Number(stretches[b].scale > 1));
  return changed.reduce((x, i) => resample(x, axes[i], stretches[i]), call.input(0));
}

export const resampling: Family = {
  title: "Resampling",
  operators: { Resize: resize, Upsample: resize },
  notes: {
    Resize:
      "Not `antialias`, `exclude_outside` or `tf_crop_and_resize`. `align_corners` uses the rounded size, as PyTorch does.",
  },
};
