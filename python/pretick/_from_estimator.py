"""Exports the models of LightGBM, XGBoost, CatBoost and scikit-learn. Each gets an input `x` and an output `y`."""

import contextlib
import copy
import functools
import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ._bundle import Json, PretickError
from ._check import Case, Named, attempt, vary
from ._examples import (
    Array,
    categories_of,
    column_names,
    feature_names,
    select_columns,
    to_array,
)
from ._exporting import Export, require
from ._from_sklearn import export_steps, places_of, steps_of
from ._model import Model
from ._source import Source

LIBRARIES = ("lightgbm", "xgboost", "catboost", "sklearn")
MAX_ROWS = 1024
FURTHER_ROWS = 256
AUTOMATIC_PREFIXES = ("Column_", "f", "")


def library_of(model: object) -> str | None:
    """Told by the names of its classes, so that no library is imported to find out."""
    packages = {each.__module__.partition(".")[0] for each in type(model).__mro__}
    return next((library for library in LIBRARIES if library in packages), None)


def _features(model: Any) -> tuple[int, list[str] | None]:
    """How many features a trained model takes, and their names if it was given any."""
    library = library_of(model)
    try:
        if library == "lightgbm":
            booster = getattr(model, "booster_", model)
            count, names = booster.num_feature(), booster.feature_name()
        elif library == "xgboost":
            booster = model.get_booster() if hasattr(model, "get_booster") else model
            count, names = booster.num_features(), booster.feature_names
        elif library == "catboost":
            count, names = len(model.feature_names_), model.feature_names_
        else:
            count, names = model.n_features_in_, getattr(model, "feature_names_in_", None)
    except (AttributeError, TypeError, ValueError) as error:
        raise PretickError(f"this {type(model).__name__} is not trained: call fit() first") from error
    numbered = [[f"{prefix}{place}" for place in range(count)] for prefix in AUTOMATIC_PREFIXES]
    return count, None if names is None or list(names) in numbered else list(names)


def _classes(model: Any) -> list[Any] | None:
    """As words or numbers. A model with several targets has a list for each, and gets none."""
    classes = getattr(model, "classes_", None)
    if not isinstance(classes, np.ndarray) or classes.ndim != 1 or len(classes) == 0:
        return None
    return [each + 0 for each in classes.tolist()] if classes.dtype.kind in "biuf" else list(map(str, classes))


def _answers(model: Any, rows: Any, iterations: Any) -> Array:
    """The library's own answer: scores, not labels, with one column for two classes."""
    library, is_classifier, limit = library_of(model), hasattr(model, "classes_"), dict[str, Any]()
    if iterations is not None:
        best = getattr(model, "best_iteration", -1) + 1 if library == "xgboost" else None
        rounds = {"best": best, "all": 0}.get(iterations, iterations)
        limit = {"iteration_range": (0, rounds)} if library == "xgboost" else {"num_iteration": rounds}
        limit = {"ntree_end": rounds or 0} if library == "catboost" else limit
    if library == "xgboost" and not hasattr(model, "get_booster"):
        kinds = {"feature_names": model.feature_names, "feature_types": model.feature_types}
        matrix = require("xgboost", "this model").DMatrix(rows, enable_categorical=True, **kinds)
        answer = model.predict(matrix, **limit)
    elif library == "xgboost" and model.objective == "multi:softmax":
        answer = model.predict(rows, **limit)
    elif library == "catboost" and len(model.classes_):
        answer = model.predict(rows, prediction_type="Probability", **limit)
        is_classifier = not model.get_all_params()["loss_function"].startswith("Multi")
    else:
        methods = ("predict_proba", "decision_function") if is_classifier else ("decision_function",)
        answer = getattr(model, next(filter(functools.partial(hasattr, model), (*methods, "predict", "transform"))))(
            rows, **limit
        )
    table = np.asarray(answer.toarray() if hasattr(answer, "toarray") else answer).reshape(len(rows), -1)
    return table[:, 1:] if is_classifier and len(model.classes_) == table.shape[1] == 2 else table


def _as_x_to_y(proto: Any, classes: int) -> bytes:
    """Gives a converter's ONNX model our names. Of a classifier's labels and scores, it keeps the scores."""
    onnx = require("onnx", "exporting to ONNX")
    graph, make = proto.graph, onnx.helper.make_node
    answer = graph.output[-1 if classes or graph.output[-1].name == "scores" else 0].name
    for node in graph.node:
        if node.op_type == "ZipMap":
            answer = node.input[0]
        for names in (node.input, node.output):
            names[:] = ["x" if name == graph.input[0].name else name and f"_{name}" for name in names]
    for constant in graph.initializer:
        constant.name = f"_{constant.name}"
    graph.input[0].name = "x"
    if classes == 2:
        graph.initializer.append(onnx.numpy_helper.from_array(np.array([1]), "second"))
        graph.node.append(make("Gather", [f"_{answer}", "second"], ["y"], axis=1))
    else:
        graph.node.append(make("Identity", [f"_{answer}"], ["y"]))
    if all(each.domain for each in proto.opset_import):
        proto.opset_import.append(onnx.helper.make_opsetid("", 13))
    del graph.output[:], graph.value_info[:]
    graph.output.append(onnx.helper.make_empty_tensor_value_info("y"))
    return bytes(proto.SerializeToString())


def _catboost_file(model: Any) -> bytes:
    if not len(model.classes_) and not isinstance(model, require("catboost", "this model").CatBoostRegressor):
        # These classes predict raw scores, whatever their loss.
        model = model.copy()
        model.get_metadata()["loss_function"] = '{"type": "RMSE"}'
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(str(Path(folder, "model.cbm")))
        return Path(folder, "model.cbm").read_bytes()


def _by_place(step: Any) -> Any:
    """A copy that needs neither the columns' names nor the classes' labels, since `x` and `y` have neither."""
    step = copy.copy(step)
    if hasattr(step, "transformers_"):
        step.transformers_ = [(name, each, places_of(step, columns)) for name, each, columns in step.transformers_]
    with contextlib.suppress(AttributeError):
        step.classes_ = np.arange(len(step.classes_))
    return step


def _through_skl2onnx(steps: Sequence[Any], count: int, dtype: str) -> bytes:
    skl2onnx = require("skl2onnx", "exporting other estimators")
    pipeline = require("sklearn.pipeline", "this model").make_pipeline(*map(_by_place, steps))
    return _as_x_to_y(skl2onnx.to_onnx(pipeline, np.zeros((1, count), dtype)), len(getattr(steps[-1], "classes_", ())))


def _export(
    steps: Sequence[Any], convert: Callable[[Sequence[Any]], bytes], options: Json, names: list[str] | None
) -> Source:
    *before, last = steps
    library = library_of(last)
    if library == "xgboost" and not np.isnan(getattr(last, "missing", np.nan)):
        raise PretickError(f"this model takes {last.missing} for a missing value, and only NaN can be: train it with NaN")
    if library != "sklearn" and before:
        options = {"features": "float64", **options}
    try:
        if library == "sklearn":
            return Source(convert(steps), options, names)
        if library == "lightgbm":
            file = getattr(last, "booster_", last).model_to_string(num_iteration=_lightgbm_rounds(options)).encode()
        elif library == "xgboost":
            with tempfile.TemporaryDirectory() as folder:
                last.save_model(Path(folder, "model.ubj"))
                file = Path(folder, "model.ubj").read_bytes()
        else:
            file = _catboost_file(last)
        return Source(file, options, names, convert(before) if before else None)
    except PretickError:
        raise
    except Exception as error:
        raise PretickError(f"cannot export this {type(last).__name__}: {str(error).strip()[:400]}") from error


def _lightgbm_rounds(options: Json) -> int | None:
    """By default it saves only the rounds up to its best."""
    return None if options.get("iterations", "best") == "best" else -1


def _further_rows(rows: Array) -> dict[str, Array]:
    """Each column keeps to its own values, or near them if they are not whole, so categories stay valid."""
    random = np.random.default_rng(0)
    mixed = np.take_along_axis(rows, random.integers(len(rows), size=(FURTHER_ROWS, rows.shape[1])), 0)
    is_whole = (np.nan_to_num(rows) == np.nan_to_num(rows).round()).all(0) & rows.any()
    return {
        "a random row like the example's": np.where(is_whole, mixed, vary(mixed, random, near=True)),
        "a row with missing values": np.where(random.random(mixed.shape) < 0.2, np.nan, mixed),
    }


def from_estimator(model: Any, example: Any, options: Json) -> Export:
    steps = steps_of(model)
    if library_of(steps[-1]) is None:
        raise PretickError(f"cannot compile a pipeline that ends in a {type(steps[-1]).__name__}")
    count, names = _features(steps[0])
    if isinstance(example, dict | tuple) and len(example) == 1:
        (example,) = example.values() if isinstance(example, dict) else example
    hashed = steps[0].get_cat_feature_indices() if library_of(steps[0]) == "catboost" else []
    if example is None and (hashed or options.get("categories") == "values"):
        raise PretickError("to check a model with categories, give some rows of its training frame as the example")
    columns = select_columns(example, names) if names and feature_names(example) else column_names(example)
    kinds = {name: example[name].dtype for name in columns or () if categories_of(example[name]) is not None}
    if kinds and len(steps) == 1 and library_of(steps[0]) in ("lightgbm", "xgboost"):
        options = {"categories": "values", **options}
    lists = {str(place): kinds[name].categories for place, name in enumerate(columns or ()) if place in hashed and name in kinds}
    if words := {place: list(map(str, each)) for place, each in lists.items() if each.dtype.kind not in "iuf"}:
        options = {"categories": words, **options}
    by_code = options.get("categories") == "codes"
    given = np.random.default_rng(0).normal(size=(FURTHER_ROWS, count)) if example is None else example
    rows = np.atleast_2d(to_array(given, columns, by_code))[:MAX_ROWS]
    if rows.shape[1:] != (count,) or len(rows) == 0:
        raise PretickError(f"the model takes rows of {count} features, and the example has shape {rows.shape}")
    labels = columns if feature_names(example) else names

    def as_trained(table: Array) -> Any:
        if not kinds and not hashed and not (names and library_of(steps[0]) in ("sklearn", "xgboost")):
            return table
        pandas = require("pandas", "a model that was trained on a frame")
        frame = pandas.DataFrame(table, columns=labels or columns)
        for name, kind in kinds.items():
            is_value = not by_code and kind.categories.dtype.kind in "iuf"
            codes = kind.categories.get_indexer(frame[name]) if is_value else frame[name].fillna(-1).astype(int)
            frame[name] = pandas.Categorical.from_codes(codes, dtype=kind)
        for name in frame.columns[hashed].difference(kinds):
            listed = options["categories"].get(str(name)) if isinstance(options.get("categories"), dict) else None
            frame[name] = np.take(listed, frame[name].astype(int)) if listed else frame[name].astype(int)
        return frame.set_axis(names or frame.columns, axis=1)

    def original(inputs: Named) -> Named:
        data = as_trained(inputs["x"])
        with warnings.catch_warnings(record=True):
            for step in steps[:-1]:
                data = step.transform(data)
            return {"y": _answers(steps[-1], data, options.get("iterations"))}

    def cases(compiled: Model) -> list[Case]:
        (_, dtype, (size, _)), runs = compiled.inputs[0], []
        # Both get what `x` can hold, except that scikit-learn's answer to float64 rows is the one to match.
        table = rows.astype(np.float64 if library_of(steps[0]) == "sklearn" else dtype)
        try:
            tables = [Case("row {} of the example", {"x": table}, original({"x": table}))]
        except (ValueError, TypeError) as error:
            raise PretickError(f"the model fails on the example: {error}") from error
        for where, further in _further_rows(table).items():
            tables += attempt(original, where, {"x": further.astype(dtype).astype(table.dtype)})
        for where, inputs, wanted in tables:
            for start in range(0, len(inputs["x"]), size):
                run = np.arange(start, start + size) % len(inputs["x"])
                runs.append(Case(where.format(start), {"x": inputs["x"][run]}, {"y": wanted["y"][run]}))
        return runs

    def way(converter: Callable[[Sequence[Any], int, str], bytes], dtype: str) -> Callable[[], Source]:
        return lambda: _export(steps, lambda some: converter(some, count, dtype), options, labels)._replace(
            classes=_classes(steps[-1])
        )

    if len(steps) == 1 and library_of(steps[0]) != "sklearn":
        return Export({"its own file": way(export_steps, "float64")}, original, cases)
    # Some of skl2onnx's converters work only in float32.
    dtypes = [options.pop("features")] if "features" in options else ["float64", "float32"]
    fallbacks = {f"skl2onnx in {dtype}": way(_through_skl2onnx, dtype) for dtype in dtypes}
    word_codes = {
        place: {word: code for code, word in enumerate(kinds[name].categories)}
        for place, name in enumerate(columns or ())
        if name in kinds and kinds[name].categories.dtype.kind not in "iuf"
    }
    own = way(functools.partial(export_steps, words=word_codes), dtypes[0])
    return Export({"Pretick's exporter": own, **fallbacks}, original, cases)
