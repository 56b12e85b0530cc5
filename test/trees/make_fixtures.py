"""Writes fixtures.zip: tiny models, each with awkward rows and what its own library predicts for them.

    pip install lightgbm xgboost onnx onnxruntime
    python test/trees/make_fixtures.py
"""

import json
import zipfile
from pathlib import Path

import lightgbm
import numpy as np
import xgboost
from onnx import TensorProto, helper

import onnxruntime

random = np.random.default_rng(0)
COUNT, CATEGORY = 400, 3

X = random.standard_normal((COUNT, 5))
X[:, CATEGORY] = random.integers(0, 40, COUNT)
X[random.random(COUNT) < 0.3, 1] = 0
SIGNAL = X[:, 0] + X[:, 1] - X[:, 2] + (X[:, CATEGORY] % 3 == 0) * 2 + (X[:, 1] == 0) + random.standard_normal(COUNT)
for column in (2, CATEGORY, 4):
    gaps = random.random(COUNT) < 0.2
    X[gaps, column] = np.nan
    SIGNAL[gaps] += (-1) ** column * 2
POSITIVE, BINARY, CLASSES = np.exp(SIGNAL / 4), SIGNAL > 2, np.digitize(SIGNAL, [0, 2])

files: dict[str, bytes] = {}
cases: list[dict] = []


def awkward_rows(splits: list[tuple[int, float]], dtype: type, extremes: list[float]) -> np.ndarray:
    """Ordinary rows; rows with special values; and rows on and beside the thresholds."""
    special = X[:30].astype(dtype)
    chosen = random.random(special.shape) < 0.5
    special[chosen] = random.choice([np.nan, np.nan, 0, -0.5, 3.7, -1, 99, 1e-36, -1e-35, *extremes], chosen.sum())
    close = X[:30].astype(dtype)
    for row in close:
        for feature, threshold in random.permutation(splits):
            if 1e-30 < abs(threshold) < 1e30:
                on = dtype(threshold)
                row[int(feature)] = np.nextafter(on, on + dtype(random.integers(-1, 2)))
    return np.concatenate([X[:10].astype(dtype), special, close])


def record(name: str, file: str, rows: np.ndarray, predicted: np.ndarray, **options) -> None:
    x, y = ([str(float(value)) for value in array.flat] for array in (rows, predicted))
    cases.append({"name": name, "file": file, "rows": len(rows), "options": options, "x": x, "y": y})


def add_lightgbm(name: str, labels: np.ndarray, **settings) -> None:
    settings = {"num_leaves": 8, "min_data_in_leaf": 5, "min_data_per_group": 5, "verbose": -1, **settings}
    data = lightgbm.Dataset(X, labels, group=[20] * (COUNT // 20), categorical_feature=[CATEGORY])
    booster = lightgbm.train(settings, data, 4)
    file, text = f"lightgbm {name}.txt", booster.model_to_string()
    files[file] = text.encode()
    fields = [[word for line in text.splitlines() if line.startswith(key) for word in line[len(key):].split()]
              for key in ("split_feature=", "threshold=")]
    splits = [(int(feature), float(threshold)) for feature, threshold in zip(*fields)]
    rows = awkward_rows(splits, np.float64, [np.inf, -np.inf])
    record(file, file, rows, booster.predict(rows))
    if name in ("regression", "zero_as_missing", "rf"):
        rows = awkward_rows(splits, np.float32, [np.inf, -np.inf])
        record(f"{file} on float32", file, rows, booster.predict(rows), features="float32")
        record(f"{file} for 2 rounds", file, rows, booster.predict(rows, num_iteration=2), iterations=2)


def add_xgboost(name: str, labels: np.ndarray, stops: bool = False, **settings) -> None:
    def matrix(rows: np.ndarray, **more) -> xgboost.DMatrix:
        return xgboost.DMatrix(rows, feature_types=list("qqqcq"), enable_categorical=True, **more)

    data = matrix(X, label=labels)
    if name == "survival:aft":
        data.set_info(label_lower_bound=labels, label_upper_bound=labels)
    stopping = {"evals": [(matrix(X, label=~labels), "other")], "early_stopping_rounds": 2} if stops else {}
    booster = xgboost.train({"max_depth": 3, **settings}, data, 4, verbose_eval=False, **stopping)
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    trees = model.get("gbtree", model)["model"]["trees"]
    splits = [split for tree in trees for split in zip(tree["split_indices"], tree["split_conditions"])]
    rows = awkward_rows(splits, np.float32, [3e38, -3e38])
    for extension in ("ubj", "json") if "objective" not in settings or stops else ("ubj",):
        file = f"xgboost {name}.{extension}"
        files[file] = bytes(booster.save_raw(extension))
        record(file, file, rows, booster.predict(matrix(rows)))
    if stops:
        best = booster.predict(matrix(rows), iteration_range=(0, booster.best_iteration + 1))
        record(f"{file} at its best", file, rows, best, iterations="best")
    if name == "forest":
        record(f"{file} for 2 rounds", file, rows, booster.predict(matrix(rows), iteration_range=(0, 2)), iterations=2)


def add_onnx(mode: str) -> None:
    """Four stumps that average into two targets, with NaN tracking either side."""
    splits = [(0, 0.25), (1, 0.0), (2, -0.5), (CATEGORY, 99.0)]
    node = helper.make_node(
        "TreeEnsembleRegressor", ["x"], ["y"], domain="ai.onnx.ml", n_targets=2,
        aggregate_function="AVERAGE", base_values=[1.0, -2.0],
        nodes_treeids=np.repeat(range(4), 3).tolist(), nodes_nodeids=[0, 1, 2] * 4,
        nodes_modes=[mode, "LEAF", "LEAF"] * 4, nodes_truenodeids=[1, 0, 0] * 4, nodes_falsenodeids=[2, 0, 0] * 4,
        nodes_featureids=[feature for feature, _ in splits for _ in range(3)],
        nodes_values=[threshold for _, threshold in splits for _ in range(3)],
        nodes_missing_value_tracks_true=[0, 0, 0, 1, 0, 0] * 2,
        target_treeids=np.repeat(range(4), 3).tolist(), target_nodeids=[1, 2, 2] * 4, target_ids=[1, 0, 1] + [0, 0, 1] * 3,
        target_weights=random.standard_normal(12).tolist(),
    )
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", width]) for name, width in (("x", 5), ("y", 2)))
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    model = helper.make_model(helper.make_graph([node], "stumps", [x], [y]), opset_imports=opsets, ir_version=8)
    file = f"{mode}.onnx"
    files[file] = model.SerializeToString()
    rows = awkward_rows(splits, np.float32, [np.inf, -np.inf])
    record(file, file, rows, onnxruntime.InferenceSession(files[file]).run(None, {"x": rows})[0])


for objective in ["regression", "regression_l1", "huber", "fair", "quantile", "mape", "poisson", "gamma", "tweedie"]:
    add_lightgbm(objective, POSITIVE, objective=objective)
for objective in ["cross_entropy", "cross_entropy_lambda", "lambdarank", "rank_xendcg"]:
    add_lightgbm(objective, BINARY, objective=objective)
add_lightgbm("binary", BINARY, objective="binary", sigmoid=0.7)
add_lightgbm("multiclass", CLASSES, objective="multiclass", num_class=3)
add_lightgbm("multiclassova", CLASSES, objective="multiclassova", num_class=3, sigmoid=1.5)
add_lightgbm("custom", SIGNAL, objective=lambda scores, data: (scores - data.get_label(), np.ones(COUNT)))
add_lightgbm("sqrt", SIGNAL - 1, reg_sqrt=True)
add_lightgbm("zero_as_missing", SIGNAL, zero_as_missing=True)
add_lightgbm("no missing", SIGNAL, use_missing=False)
add_lightgbm("one leaf", SIGNAL, min_gain_to_split=1e9)
add_lightgbm("dart", SIGNAL, boosting="dart", drop_rate=0.9, skip_drop=0)
add_lightgbm("rf", BINARY, objective="binary", boosting="rf", bagging_freq=1, bagging_fraction=0.6)

for objective in ["reg:squaredlogerror", "reg:pseudohubererror", "reg:absoluteerror", "reg:gamma", "reg:tweedie", "count:poisson", "survival:cox", "survival:aft"]:
    add_xgboost(objective, POSITIVE, objective=objective)
for objective in ["reg:logistic", "binary:logistic", "binary:logitraw", "binary:hinge", "rank:pairwise", "rank:ndcg", "rank:map"]:
    add_xgboost(objective, BINARY, objective=objective)
for objective in ("multi:softprob", "multi:softmax"):
    add_xgboost(objective, CLASSES, objective=objective, num_class=3)
add_xgboost("quantiles", SIGNAL, objective="reg:quantileerror", quantile_alpha=[0.1, 0.9])
add_xgboost("regression", SIGNAL)
add_xgboost("two targets", np.stack([SIGNAL, POSITIVE], 1))
add_xgboost("one-hot", SIGNAL, max_cat_to_onehot=64)
add_xgboost("dart", SIGNAL, booster="dart", rate_drop=0.5, one_drop=1)
add_xgboost("forest", CLASSES, objective="multi:softprob", num_class=3, num_parallel_tree=2, subsample=0.6)
add_xgboost("early stopping", BINARY, stops=True, objective="binary:logistic")

for mode in ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]:
    add_onnx(f"BRANCH_{mode}")

# Other layouts, for the test of damaged files.
files["linear trees"] = lightgbm.train({"linear_tree": True, "verbose": -1}, lightgbm.Dataset(X, SIGNAL), 1).model_to_string().encode()
pairs = xgboost.DMatrix(X, label=np.stack([SIGNAL, POSITIVE], 1))
files["gblinear"] = bytes(xgboost.train({"booster": "gblinear"}, pairs, 1).save_raw())
files["vector leaves"] = bytes(xgboost.train({"multi_strategy": "multi_output_tree", "max_depth": 2}, pairs, 1).save_raw())

files["cases.json"] = json.dumps(cases).encode()
with zipfile.ZipFile(Path(__file__).with_name("fixtures.zip"), "w") as archive:
    archive.comment = ", ".join(f"{m.__name__} {m.__version__}" for m in (lightgbm, xgboost, onnxruntime)).encode()
    for name, content in files.items():
        archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
