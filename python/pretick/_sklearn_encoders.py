"""Writes scikit-learn's encoders of categories as ONNX."""

from typing import Any

import numpy as np

from ._bundle import PretickError
from ._examples import Array
from ._onnx_graph import Graph

NO_COLUMN = -1


def _is_missing(categories: Array) -> Array:
    return np.array([each is None or each != each for each in categories.tolist()])  # noqa: PLR0124 (true only of NaN)


def _keys(graph: Graph, x: str, encoder: Any, place: int) -> Array:
    """What a row holds for each category: itself, or for a word its code in the example's column."""
    categories, codes = encoder.categories_[place], graph.words.get(x, {}).get(place)
    if codes is None:
        if not any(isinstance(each, str) for each in categories):
            return np.asarray(categories, float)
        name = encoder.feature_names_in_[place] if hasattr(encoder, "feature_names_in_") else place
        raise PretickError(
            f"feature {name!r} of this {type(encoder).__name__} holds words: give the example as a frame in which that "
            "column has the dtype category, and let only a SimpleImputer come between that column and the encoder"
        )
    # No row can hold a word that has no code.
    return np.where(_is_missing(categories), np.nan, [codes.get(each, -np.inf) for each in categories.tolist()])


def _look_up(graph: Graph, x: str, encoder: Any, place: int, values: Array, unknown: float | None) -> str:
    """The value of a column's category. Without one for `unknown`, another category is a failed check."""
    lists: dict[str, Any] = {"keys_tensor": _keys(graph, x, encoder, place), "values_tensor": values}
    if unknown is not None:
        lists["default_tensor"] = [unknown]
    tensors = {name: graph.tensor(np.asarray(each, float)) for name, each in lists.items()}
    return graph.apply("LabelEncoder", graph.columns(x, [place]), domain="ai.onnx.ml", **tensors)


def _codes(encoder: Any, place: int, skipped: Array | bool = False) -> tuple[Array, int | None]:
    """Each category's number, and the one that the rare categories share, after the others."""
    categories = encoder.categories_[place]
    rare = encoder.infrequent_categories_[place] if hasattr(encoder, "infrequent_categories_") else None
    is_rare = np.zeros(len(categories), bool)
    if rare is not None:
        listed = set(rare.tolist())
        is_rare = np.where(_is_missing(categories), _is_missing(rare).any(), [each in listed for each in categories.tolist()])
    is_common = ~is_rare & ~np.asarray(skipped)
    shared = int(is_common.sum())
    return np.where(is_rare, shared, is_common.cumsum() - 1), None if rare is None else shared


def one_hot(graph: Graph, x: str, encoder: Any) -> str:
    parts = []
    for place in range(encoder.n_features_in_):
        codes, rare = _codes(encoder, place)
        joins_rare = encoder.handle_unknown != "ignore" and rare is not None
        unknown = None if encoder.handle_unknown == "error" else rare if joins_rare else NO_COLUMN
        dropped = None if encoder.drop_idx_ is None else encoder.drop_idx_[place]
        kept = np.setdiff1d(codes, [] if dropped is None else codes[dropped]).astype(float)
        parts.append(graph.apply("Equal", _look_up(graph, x, encoder, place, codes, unknown), kept))
    return graph.cast(graph.apply("Concat", *parts, axis=1), "float64")


def ordinal(graph: Graph, x: str, encoder: Any) -> str:
    parts = []
    unknown = None if encoder.handle_unknown == "error" else encoder.unknown_value
    for place, categories in enumerate(encoder.categories_):
        is_missing = _is_missing(categories) & np.not_equal(categories, np.array(None))
        values = np.where(is_missing, encoder.encoded_missing_value, _codes(encoder, place, is_missing)[0])
        parts.append(_look_up(graph, x, encoder, place, values, unknown))
    return graph.apply("Concat", *parts, axis=1)


def target(graph: Graph, x: str, encoder: Any) -> str:
    """For more than two classes, each feature has a column for each."""
    means = np.atleast_1d(encoder.target_mean_)
    parts = [
        _look_up(graph, x, encoder, column // len(means), values, means[column % len(means)])
        for column, values in enumerate(encoder.encodings_)
    ]
    return graph.apply("Concat", *parts, axis=1)
