"""Writes scikit-learn's common estimators as ONNX, in float64.

skl2onnx, which takes the others, rounds thresholds to float32, and lags behind scikit-learn's releases.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ._bundle import PretickError
from ._examples import Array
from ._onnx_graph import Graph, Tree, Words
from ._sklearn_encoders import one_hot, ordinal, target
from ._sklearn_svm import decision_function, support_vectors

# The compiler gives an encoder of this producer a failed check for an unknown category.
PRODUCER = "pretick.sklearn"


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
    words, fill = dict(graph.words.get(x, {})), imputer.statistics_.tolist()
    kept = [place for place, each in enumerate(fill) if isinstance(each, str) or not np.isnan(each)]
    for place in words.keys() & kept:
        # A word that only the imputer gives has no code, so NaN goes on standing for it.
        words[place] = {fill[place]: np.nan, **words[place]}
        fill[place] = words[place][fill[place]]
    filled = graph.apply("Where", graph.apply("IsNaN", x), np.asarray(fill, float), x)
    graph.words[filled] = words
    return graph.columns(filled, kept)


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


def _mean_path_length(count: Array) -> Array:
    """Of a failed search in a random binary tree of so many rows."""
    many = np.maximum(count, 3)
    return np.where(count > 2, 2 * (np.log(many - 1) + np.euler_gamma - (many - 1) / many), count - 1.0)


def _isolation_forest(graph: Graph, x: str, model: Any) -> str:
    """Each leaf holds its share of the exponent, so that all the trees are one sum."""
    scale = len(model.estimators_) * float(_mean_path_length(np.asarray(model.max_samples_)))
    trees = []
    for member, features in zip(model.estimators_, model.estimators_features_, strict=True):
        lengths = member.tree_.compute_node_depths() - 1 + _mean_path_length(member.tree_.n_node_samples)
        (tree,) = _trees_of(member.tree_, (lengths / scale if scale else lengths + 1 / len(model.estimators_))[:, None])
        is_whole = len(features) == model.n_features_in_
        trees.append(tree if is_whole else tree._replace(feature=features[np.maximum(tree.feature, 0)]))
    anomaly = graph.apply("Exp", graph.apply("Mul", graph.forest(_rounded(graph, x), trees), -np.log(2)))
    return graph.apply("Sub", -float(model.offset_), anomaly)


def _margins(graph: Graph, x: str, model: Any) -> str | None:
    """The `decision_function` of a linear model or a support-vector machine, which may end a pipeline."""
    *before, last = steps_of(model)
    for step in before:
        x = _convert(graph, x, step)
    rule = _rule_for(last)
    if rule is _linear:
        return graph.affine(x, np.atleast_2d(last.coef_).T, last.intercept_)
    return decision_function(graph, x, last) if rule is support_vectors else None


def _calibrated(graph: Graph, x: str, model: Any) -> str | None:
    members = []
    for member in model.calibrated_classifiers_:
        margins = _margins(graph, x, member.estimator)
        if margins is None or model.method != "sigmoid" or len(member.estimator.classes_) != len(model.classes_):
            return None
        slopes, offsets = -np.array([(each.a_, each.b_) for each in member.calibrators], float).T
        shares = graph.apply("Sigmoid", graph.apply("Add", graph.apply("Mul", margins, slopes), offsets))
        members.append(shares if len(slopes) == 1 else graph.apply("Div", shares, graph.apply("ReduceSum", shares, [1])))
    return graph.apply("Mean", *members)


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
    "OneHotEncoder": one_hot,
    "OrdinalEncoder": ordinal,
    "TargetEncoder": target,
    "BaseLibSVM": support_vectors,
    "IsolationForest": _isolation_forest,
    "CalibratedClassifierCV": _calibrated,
}


def steps_of(model: Any) -> list[Any]:
    """A pipeline's steps, or just the model. A search stands for the best that it found."""
    if hasattr(model, "best_estimator_"):
        return steps_of(model.best_estimator_)
    if hasattr(model, "steps"):
        return [each for _, step in model.steps for each in steps_of(step)]
    return [] if model in (None, "passthrough") else [model]


def _rule_for(step: Any) -> Rule | None:
    return next((_RULES[each.__name__] for each in type(step).__mro__ if each.__name__ in _RULES), None)


def _convert(graph: Graph, x: str, model: Any) -> str:
    for step in steps_of(model):
        rule = _rule_for(step)
        result = rule(graph, x, step) if rule else None
        if result is None:
            raise PretickError(f"there is no rule for this {type(step).__name__}")
        x = result
    return x


def export_steps(steps: Sequence[Any], count: int, dtype: str, words: Words | None = None) -> bytes:
    graph = Graph()
    helper, x = graph.onnx.helper, graph.cast("x", "float64")
    graph.words[x] = words or {}
    for step in steps:
        x = _convert(graph, x, step)
    rows = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), ["rows", count])
    nodes = [*graph.nodes, helper.make_node("Identity", [x], ["y"])]
    whole = helper.make_graph(nodes, "sklearn", [rows], [helper.make_empty_tensor_value_info("y")])
    versions = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 5)]
    return bytes(helper.make_model(whole, opset_imports=versions, ir_version=10, producer_name=PRODUCER).SerializeToString())
