"""Builds an ONNX graph, one node at a time."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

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


# For each column that stands for words, by its place: the number that a row holds for each word.
Words = Mapping[int, Mapping[Any, float]]


class Graph:
    def __init__(self) -> None:
        # By the name of a value.
        self.words: dict[str, Words] = {}
        self.onnx = require("onnx", "exporting from scikit-learn")
        self.nodes: list[Any] = []

    def tensor(self, values: Any) -> Any:
        return self.onnx.numpy_helper.from_array(np.asarray(values))

    def apply(self, operator: str, *operands: Any, output: int = 0, **attributes: Any) -> str:
        """An operand is a value's name, or a constant. Gives the name of one of the node's outputs."""
        names = [each if isinstance(each, str) else self.apply("Constant", value=self.tensor(each)) for each in operands]
        name = f"{operator}{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, names, [""] * output + [name], name, **attributes))
        return name

    def cast(self, x: str, dtype: str) -> str:
        return self.apply("Cast", x, to=self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def columns(self, x: str, places: Any) -> str:
        chosen, words = self.apply("Gather", x, np.asarray(places, np.int64), axis=1), self.words.get(x, {})
        self.words[chosen] = {new: words[old] for new, old in enumerate(places) if old in words}
        return chosen

    def affine(self, x: str, matrix: Any, offset: Any) -> str:
        return self.apply("Add", self.apply("MatMul", x, np.asarray(matrix, float)), np.asarray(offset, float))

    def forest(self, x: str, trees: Sequence[Tree]) -> str:
        """The sum of the trees' leaves, for each output. ONNX numbers splits and leaves apart."""
        lists: dict[str, Any] = {}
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
