"""Writes scikit-learn's support-vector machines as ONNX. ONNX's own operators would round their vectors to float32."""

from itertools import combinations
from typing import Any

import numpy as np

from ._examples import Array
from ._onnx_graph import Graph

KERNELS = ("linear", "poly", "rbf", "sigmoid")


def _dense(matrix: Any) -> Array:
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix, float)


def _pairs(model: Any) -> list[tuple[int, int]]:
    return list(combinations(range(len(model.classes_)), 2))


def _weights(model: Any) -> Array:
    """Of each support vector in each score. A vector has a coefficient against each class but its own."""
    coefficients = _dense(model._dual_coef_)
    if not hasattr(model, "classes_"):
        return coefficients.T
    owner = np.repeat(np.arange(len(model.classes_)), model.n_support_)
    return np.column_stack([(owner == i) * coefficients[j - 1] + (owner == j) * coefficients[i] for i, j in _pairs(model)])


def _scores(graph: Graph, x: str, model: Any) -> str:
    """As LIBSVM gives them. A classifier has one for each pair of classes, which is positive for the first."""
    vectors, weights, gamma = _dense(model.support_vectors_).T, _weights(model), float(model._gamma)
    if model.kernel == "linear":
        return graph.affine(x, vectors @ weights, model._intercept_)
    if model.kernel == "rbf":
        gaps = graph.apply("Sub", graph.apply("Unsqueeze", x, [2]), vectors)
        kernels = graph.apply("Exp", graph.apply("Mul", graph.apply("ReduceSumSquare", gaps, [1], keepdims=0), -gamma))
    else:
        products = graph.affine(x, gamma * vectors, model.coef0)
        kernels = graph.apply("Pow", products, float(model.degree)) if model.kernel == "poly" else graph.apply("Tanh", products)
    return graph.affine(kernels, weights, model._intercept_)


def decision_function(graph: Graph, x: str, model: Any) -> str | None:
    if model.kernel not in KERNELS:
        return None
    scores, count = _scores(graph, x, model), len(getattr(model, "classes_", ()))
    if count == 2:
        return graph.apply("Neg", scores)
    if count == 0 or model.decision_function_shape == "ovo":
        return scores
    # A class's votes, and less than a third of a vote for how sure they were.
    sides = np.array([np.eye(count)[i] - np.eye(count)[j] for i, j in _pairs(model)])
    votes = graph.affine(graph.cast(graph.apply("Less", scores, 0.0), "float64"), -sides, (sides > 0).sum(0))
    margins = graph.apply("MatMul", scores, sides)
    scale = graph.apply("Mul", graph.apply("Add", graph.apply("Abs", margins), 1.0), 3.0)
    return graph.apply("Add", votes, graph.apply("Div", margins, scale))


def support_vectors(graph: Graph, x: str, model: Any) -> str | None:
    if model.kernel not in KERNELS or not hasattr(model, "predict_proba"):
        return decision_function(graph, x, model)
    # Only the coupling is left to ONNX's operator: it gets the scores, and a unit vector for each.
    pairs, count = _pairs(model), len(model.classes_)
    coefficients = [float(j - 1 == row) for row in range(count - 1) for _, j in pairs]
    shares = graph.apply(
        "SVMClassifier",
        _scores(graph, x, model),
        output=1,
        domain="ai.onnx.ml",
        classlabels_ints=list(range(count)),
        vectors_per_class=list(reversed(range(count))),
        support_vectors=np.eye(len(pairs)).ravel().tolist(),
        coefficients=coefficients,
        rho=[0.0] * len(pairs),
        prob_a=model._probA.tolist(),
        prob_b=model._probB.tolist(),
    )
    return graph.cast(graph.columns(shares, [1]) if count == 2 else shares, "float64")
