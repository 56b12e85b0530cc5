"""Holds a compiled model to the original's answers: on the example, on inputs like it, and on a stream's ticks."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ._bundle import Json, PretickError
from ._examples import Array
from ._model import Model

Named = dict[str, Array]
Original = Callable[[Named], Named]

VARIANTS = 8
TICKS = 8
# What float32 may lose in a long computation, as a share of the greatest answer.
ROUNDING = 1e-5


class MismatchError(PretickError):
    """The compiled model does not answer as the original does."""


class Case(NamedTuple):
    where: str
    inputs: Named
    wanted: Named


def vary(array: Array, random: np.random.Generator, near: bool) -> Array:
    """Floats of the same scale in each column. Integers may be indices, so they stay."""
    if array.dtype.kind != "f" or array.size == 0:
        return array
    table = np.nan_to_num(array.astype(np.float64), posinf=0, neginf=0).reshape(-1, array.shape[-1] if array.ndim else 1)
    mean = table.mean(0)
    scale = np.where(np.ptp(table, axis=0) > 0, table.std(0), np.where(mean != 0, 0.1 * np.abs(mean), 1))
    noise = scale * random.standard_normal(table.shape)
    varied = (table + 0.2 * noise if near else mean + noise).reshape(array.shape)
    return np.where(np.isfinite(array), varied, array).astype(array.dtype)


def attempt(original: Original, where: str, inputs: Named) -> list[Case]:
    """A case of our own making counts only if the original has a finite answer: it may lie outside its domain."""
    try:
        wanted = original(inputs)
    except Exception:  # noqa: BLE001 (the user's code may raise anything)
        return []
    return [Case(where, inputs, wanted)] if all(np.isfinite(array).all() for array in wanted.values()) else []


def cases_around(original: Original, samples: Sequence[Named]) -> list[Case]:
    """The samples, and further inputs like them."""
    random, cases = np.random.default_rng(0), []
    for number, sample in enumerate(samples):
        cases.append(Case("the example" if len(samples) == 1 else f"sample {number} of the example", sample, original(sample)))
    for number in range(VARIANTS):
        varied = {name: vary(array, random, number % 2 == 0) for name, array in samples[number % len(samples)].items()}
        cases += attempt(original, "a random input like the example", varied)
    return cases


def _ticks(model: Model, layout: Json, original: Original, cases: Sequence[Case]) -> Iterator[tuple[Case, Named]]:
    """Feeds a stream the cases' rows, and the original the whole inputs that they add up to."""
    roles = {port["name"]: port["role"] for port in layout["inputs"]}
    stream, whole = model.create_stream(), dict(cases[0].inputs)
    stream.set({name: whole[name] for name, role in roles.items() if role["kind"] == "early"})
    whole |= {name: np.zeros_like(whole[name]) for name, role in roles.items() if role["kind"] == "state"}
    for tick in range(layout["report"]["windowRows"] + TICKS):
        given, values = cases[tick % len(cases)].inputs, {}
        for name, role in roles.items():
            if role["kind"] == "tick":
                whole[name] = values[name] = given[name]
            elif role["kind"] == "window":
                axis = role["axis"]
                values[name] = given[name].take([tick], axis, mode="wrap")
                whole[name] = np.concatenate([np.delete(whole[name], 0, axis), values[name]], axis)
        if stream.tick(values) != "ready":
            continue
        found = attempt(original, f"tick {tick} of a stream", dict(whole))
        if not found:
            return
        yield found[0], {name: array.copy() for name, array in stream.outputs.items()}
        for name, role in roles.items():
            if role["kind"] == "state":
                whole[name] = stream.outputs[model.outputs[role["output"]].name].reshape(whole[name].shape).copy()


def _compare(name: str, answered: Sequence[tuple[Case, Named]], tolerance: float) -> None:
    for case, answer in answered:
        if answer[name].size != case.wanted[name].size:
            shapes = f"shape {answer[name].shape}, and the original's has {case.wanted[name].shape}"
            raise MismatchError(f"on {case.where}, the compiled model's output {name!r} has {shapes}")
    got = np.stack([answer[name] for _, answer in answered])
    wanted = np.stack([case.wanted[name].reshape(got.shape[1:]) for case, _ in answered])
    finite = wanted[np.isfinite(wanted)].astype(np.float64)
    is_rounded = got.dtype.kind == "f" and finite.size > 0
    allowed = tolerance * np.ptp(finite) + ROUNDING * np.abs(finite).max() if is_rounded else 0
    with np.errstate(invalid="ignore"):
        errors = np.nan_to_num(np.abs(got.astype(np.float64) - wanted), nan=np.inf, posinf=np.inf)
    wrong = (got != wanted) & ~(np.isnan(got) & np.isnan(wanted)) & (errors >= allowed)
    if wrong.any():
        # The user can look into the first case, which is the example if that is wrong at all.
        first = int(np.argmax(wrong.reshape(len(wrong), -1).any(1)))
        worst = np.argmax(np.where(wrong[first], errors[first], -1))
        place = [int(index) for index in np.unravel_index(worst, got.shape[1:])]
        at = (first, *place)
        raise MismatchError(
            f"the compiled model differs from the original: on {answered[first][0].where}, "
            f"{name}{place} is {got[at]:.8g} and should be {wanted[at]:.8g}, "
            f"off by {errors[at]:.3g} where {allowed:.3g} is allowed; {wrong.sum()} of {wrong.size} checked values differ"
        )


def check(model: Model, original: Original, cases: Sequence[Case], tolerance: float) -> None:
    session = model.create_session()
    answered = [(case, {name: array.copy() for name, array in session.run(case.inputs).items()}) for case in cases]
    if layout := model._executable.manifest.get("stream"):
        answered += _ticks(model, layout, original, cases)
    for output in model.outputs:
        _compare(output.name, answered, tolerance)
