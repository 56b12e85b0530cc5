"""Writes scikit-learn's common estimators as ONNX, in float64.

skl2onnx, which takes the others, rounds thresholds to float32, and lags behind scikit-learn's releases.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ._bundle import PretickError
from ._examples import Array
from ._exporting import require


class Tree(NamedTuple):
    """Arrays by node, the root first. A row goes left if its feature is at most the threshold."""

    is_leaf: Array
    feature: Array
    threshold: Array
    missing_goes_left: Array
    left: Array
    right: Array
    value: Array
    output: int


class Graph:
    def __init__(self) -> None:
        self.onnx = require("onnx", "exporting from scikit-learn")
        self.nodes: list[Any] = []

    def tensor(self, values: Any) -> Any:
        return self.onnx.numpy_helper.from_array(np.asarray(values))

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """An operand is a value's name, or a constant."""
        names = [each if isinstance(each, str) else self.apply("Constant", value=self.tensor(each)) for each in operands]
        name = f"{operator}{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, names, [name], name, **attributes))
        return name

    def cast(self, x: str, dtype: str) -> str:
        return self.apply("Cast", x, to=self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def columns(self, x: str, places: Any) -> str:
        return self.apply("Gather", x, np.asarray(places, np.int64), axis=1)

    def affine(self, x: str, matrix: Any, offset: Any) -> str:
        return self.apply("Add", self.apply("MatMul", x, np.asarray(matrix, float)), np.asarray(offset, float))

    def forest(self, x: str, trees: Sequence[Tree]) -> str:
        """The sum of the trees' leaves, for each output. ONNX numbers splits and leaves apart."""
        lists: dict[str, list[Any]] = {}
        splits = leaves = 0
        for tree in trees:
            if tree.is_leaf[0]:
                zeros, ones = np.zeros(3, int), np.ones(3, int)
                tree = Tree(np.arange(3) > 0, zeros, 0.0 * zeros, zeros, ones, 2 * ones, tree.value[zeros], tree.output)
            is_leaf, is_split = tree.is_leaf, ~tree.is_leaf
            number = np.where(is_leaf, leaves + is_leaf.cumsum(), splits + is_split.cumsum()) - 1
            left, right = tree.left[is_split], tree.right[is_split]
            for name, values in {
                "tree_roots": number[:1],
                "nodes_featureids": tree.feature[is_split],
                "nodes_splits": tree.threshold[is_split],
                "nodes_missing_value_tracks_true": tree.missing_goes_left[is_split].astype(int),
                "nodes_truenodeids": number[left],
                "nodes_trueleafs": is_leaf[left].astype(int),
                "nodes_falsenodeids": number[right],
                "nodes_falseleafs": is_leaf[right].astype(int),
                "leaf_targetids": np.full(is_leaf.sum(), tree.output),
                "leaf_weights": tree.value[is_leaf],
            }.items():
                lists.setdefault(name, []).extend(values.tolist())
            splits, leaves = splits + is_split.sum(), leaves + is_leaf.sum()
        tensors = {name: self.tensor(lists.pop(name)) for name in ("nodes_splits", "leaf_weights")}
        modes, outputs = self.tensor(np.zeros(splits, np.uint8)), 1 + max(tree.output for tree in trees)
        return self.apply("TreeEnsemble", x, domain="ai.onnx.ml", nodes_modes=modes, n_targets=outputs, **tensors, **lists)


def _scores(graph: Graph, raw: str, model: Any) -> str:
    """Raw scores as probabilities, or as a mean under the model's link function."""
    if hasattr(model, "predict_proba"):
        return graph.apply("Sigmoid", raw) if len(model.classes_) == 2 else graph.apply("Softmax", raw, axis=1)
    link = getattr(getattr(model, "_base_loss", None) or getattr(model, "_loss", None), "link", None)
    return graph.apply("Exp", raw) if type(link).__name__ == "LogLink" else raw


def _centred(graph: Graph, x: str, center: Any, scale: Any) -> str:
    x = x if center is None else graph.apply("Sub", x, np.asarray(center, float))
    return x if scale is None else graph.apply("Div", x, np.asarray(scale, float))


def _min_max(graph: Graph, x: str, scaler: Any) -> str:
    x = graph.apply("Add", graph.apply("Mul", x, scaler.scale_.astype(float)), scaler.min_.astype(float))
    return graph.apply("Clip", x, *map(float, scaler.feature_range)) if scaler.clip else x


def _imputer(graph: Graph, x: str, imputer: Any) -> str | None:
    if imputer.add_indicator or not np.isnan(imputer.missing_values):
        return None
    fill = imputer.statistics_.astype(float)
    return graph.columns(graph.apply("Where", graph.apply("IsNaN", x), fill, x), np.flatnonzero(~np.isnan(fill)))


def _pca(graph: Graph, x: str, pca: Any) -> str:
    x = graph.affine(_centred(graph, x, pca.mean_, None), pca.components_.T, 0)
    return _centred(graph, x, None, np.sqrt(pca.explained_variance_) if pca.whiten else None)


def _column_transformer(graph: Graph, x: str, step: Any) -> str:
    parts = [
        _convert(graph, graph.columns(x, places), transformer)
        for _, transformer, columns in step.transformers_
        if transformer != "drop" and len(places := places_of(step, columns))
    ]
    return graph.apply("Concat", *parts, axis=1)


def places_of(step: Any, columns: Any) -> list[int]:
    """The places of a column transformer's choice of columns."""
    names = {name: place for place, name in enumerate(getattr(step, "feature_names_in_", ()))}
    chosen = columns if isinstance(columns, slice) else [names.get(each, each) for each in np.atleast_1d(columns).tolist()]
    return [int(place) for place in np.arange(step.n_features_in_)[chosen]]


def _linear(graph: Graph, x: str, model: Any) -> str:
    return _scores(graph, graph.affine(x, np.atleast_2d(model.coef_).T, model.intercept_), model)


def _perceptron(graph: Graph, x: str, model: Any) -> str:
    names = {"logistic": "Sigmoid", "exp": "Exp"}
    activations = [model.activation] * (len(model.coefs_) - 1) + [model.out_activation_]
    for weights, bias, activation in zip(model.coefs_, model.intercepts_, activations, strict=True):
        x = graph.apply(names.get(activation, activation.title()), graph.affine(x, weights, bias))
    return x


def _trees_of(nodes: Any, values: Array, first: int = 0) -> Iterator[Tree]:
    shape = (nodes.children_left < 0, nodes.feature, nodes.threshold, nodes.missing_go_to_left)
    for output, value in enumerate(values.T, first):
        yield Tree(*shape, nodes.children_left, nodes.children_right, value, output)


def _rounded(graph: Graph, x: str) -> str:
    """These trees round their input to float32, whatever came before."""
    return graph.cast(graph.cast(x, "float32"), "float64")


def _forest(graph: Graph, x: str, model: Any) -> str:
    members, trees = getattr(model, "estimators_", [model]), list[Tree]()
    for member in members:
        values = member.tree_.value.reshape(member.tree_.node_count, -1)
        if hasattr(model, "classes_"):
            values = (values / values.sum(1, keepdims=True))[:, int(len(model.classes_) == 2) :]
        trees += _trees_of(member.tree_, values / len(members))
    return graph.forest(_rounded(graph, x), trees)


def _boosted(graph: Graph, x: str, model: Any) -> str:
    trees = [
        tree
        for (_, output), member in np.ndenumerate(model.estimators_)
        for tree in _trees_of(member.tree_, model.learning_rate * member.tree_.value[:, 0], output)
    ]
    start = model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))
    return _scores(graph, graph.apply("Add", graph.forest(_rounded(graph, x), trees), start), model)


def _histogram_boosted(graph: Graph, x: str, model: Any) -> str | None:
    if model.is_categorical_ is not None:
        return None
    fields = ("feature_idx", "num_threshold", "missing_go_to_left", "left", "right", "value")
    trees = [
        Tree._make([each.nodes["is_leaf"] > 0, *(each.nodes[field] for field in fields), output])
        for iteration in model._predictors
        for output, each in enumerate(iteration)
    ]
    return _scores(graph, graph.apply("Add", graph.forest(x, trees), model._baseline_prediction), model)


Rule = Callable[[Graph, str, Any], str | None]

# By the name of a class, or of one that it derives from. A rule gives None for settings that it does not cover.
_RULES: dict[str, Rule] = {
    "StandardScaler": lambda graph, x, step: _centred(graph, x, step.mean_ if step.with_mean else None, step.scale_),
    "RobustScaler": lambda graph, x, step: _centred(graph, x, step.center_, step.scale_),
    "MinMaxScaler": _min_max,
    "SimpleImputer": _imputer,
    "PCA": _pca,
    "SelectorMixin": lambda graph, x, step: graph.columns(x, step.get_support(indices=True)),
    "FunctionTransformer": lambda _, x, step: None if step.func else x,
    "ColumnTransformer": _column_transformer,
    **dict.fromkeys(("LinearModel", "LinearClassifierMixin", "BaseSGDRegressor", "_GeneralizedLinearRegressor"), _linear),
    "BaseMultilayerPerceptron": _perceptron,
    **dict.fromkeys(("BaseDecisionTree", "ForestClassifier", "ForestRegressor"), _forest),
    "BaseGradientBoosting": _boosted,
    "BaseHistGradientBoosting": _histogram_boosted,
}


def steps_of(model: Any) -> list[Any]:
    """A pipeline's steps, or just the model. A search stands for the best that it found."""
    if hasattr(model, "best_estimator_"):
        return steps_of(model.best_estimator_)
    if hasattr(model, "steps"):
        return [each for _, step in model.steps for each in steps_of(step)]
    return [] if model in (None, "passthrough") else [model]


def _convert(graph: Graph, x: str, model: Any) -> str:
    for step in steps_of(model):
        rule = next((_RULES[each.__name__] for each in type(step).__mro__ if each.__name__ in _RULES), None)
        result = rule(graph, x, step) if rule else None
        if result is None:
            raise PretickError(f"there is no rule for this {type(step).__name__}")
        x = result
    return x


def export_steps(steps: Sequence[Any], count: int, dtype: str) -> bytes:
    graph = Graph()
    helper, x = graph.onnx.helper, graph.cast("x", "float64")
    for step in steps:
        x = _convert(graph, x, step)
    rows = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), ["rows", count])
    nodes = [*graph.nodes, helper.make_node("Identity", [x], ["y"])]
    whole = helper.make_graph(nodes, "sklearn", [rows], [helper.make_empty_tensor_value_info("y")])
    versions = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 5)]
    return bytes(helper.make_model(whole, opset_imports=versions, ir_version=10).SerializeToString())
