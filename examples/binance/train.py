"""Fits a small MLP to files from `pretick replay --features-out`: python train.py MODEL.onnx FEATURES.csv...

Needs numpy, onnx and scikit-learn.
"""

import csv
import json
import sys

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from sklearn.neural_network import MLPRegressor

output, *files = sys.argv[1:]
with open(files[0], newline="") as file:
    header = next(csv.reader(file))
names = [name for name in header[1:] if not name.startswith("label(")]
rows = np.concatenate([np.loadtxt(file, delimiter=",", skiprows=1) for file in files])
rows = rows[np.isfinite(rows).all(axis=1)]  # A row of NaN marks a break, which only a window needs to know of.
features, label = rows[:, 1 : 1 + len(names)], rows[:, 1 + len(names)]

# Neighbouring ticks are nearly copies of each other, so a few minutes of them need a strong penalty.
mean, deviation = features.mean(axis=0), features.std(axis=0)
network = MLPRegressor(hidden_layer_sizes=(32, 16), activation="tanh", alpha=3, max_iter=8, random_state=0)
network.fit((features - mean) / deviation, label)

weights = {"mean": mean, "deviation": deviation}
nodes = [helper.make_node("Sub", ["features", "mean"], ["centred"]), helper.make_node("Div", ["centred", "deviation"], ["h0"])]
for i, (matrix, bias) in enumerate(zip(network.coefs_, network.intercepts_)):
    last = i == len(network.coefs_) - 1
    weights |= {f"w{i}": matrix, f"b{i}": bias}
    nodes.append(helper.make_node("Gemm", [f"h{i}", f"w{i}", f"b{i}"], ["return_bp" if last else f"z{i}"]))
    if not last:
        nodes.append(helper.make_node("Tanh", [f"z{i}"], [f"h{i + 1}"]))

graph = helper.make_graph(
    nodes,
    "signal",
    [helper.make_tensor_value_info("features", TensorProto.FLOAT, [1, len(names)])],
    [helper.make_tensor_value_info("return_bp", TensorProto.FLOAT, [1, 1])],
    [numpy_helper.from_array(value.astype(np.float32), name) for name, value in weights.items()],
)
model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
helper.set_model_props(model, {"pretick.features": json.dumps(names)})
onnx.save(model, output)
