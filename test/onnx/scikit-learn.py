"""Exports scikit-learn's estimators with skl2onnx, each into a folder with scikit-learn's own answers."""

import json
import warnings
from pathlib import Path

import numpy as np
from skl2onnx import to_onnx
from sklearn import (
    compose,
    ensemble,
    impute,
    linear_model,
    naive_bayes,
    pipeline,
    preprocessing,
    svm,
)

warnings.simplefilter("ignore")
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(150, 4)).astype(np.float32)
TARGET = X[:, 0] + X[:, 1] * X[:, 2]
SIDES = np.where(TARGET > 0, "buy", "sell")
GRADES = np.array(["short", "flat", "long", 'all "in" */'])[np.digitize(TARGET, [-1, 0, 1])]
# Few categories, many that lie close together, and many that lie far apart.
CODES = np.column_stack([np.arange(150) % 3, np.arange(150) % 40 * 2 - 9, (np.arange(150) % 37) ** 3]).astype(np.float32)
HOLED = np.where(RANDOM.random(X.shape) < 0.2, np.nan, X).astype(np.float32)


def tensor(values):
    values = np.asarray(values)
    return {"dtype": "float32" if values.dtype.kind == "f" else "int64", "dims": values.shape, "data": values.ravel().astype(str).tolist()}


def save(name, model, answers, rows=X, **options):
    proto = to_onnx(model, rows[:1], target_opset={"": 18, "ai.onnx.ml": 3}, options=options or None)
    outputs = {output.name: tensor(answer) for output, answer in zip(proto.graph.output, answers) if answer is not None}
    case = {"model": "model.onnx", "shapes": {"X": rows.shape}, "atol": 5e-5, "rtol": 5e-5}
    Path(name).mkdir()
    Path(name, "model.onnx").write_bytes(proto.SerializeToString())
    Path(name, "case.json").write_text(json.dumps({**case, "runs": [{"inputs": {"X": tensor(rows)}, "outputs": outputs}]}))


def classifier(name, model, labels, scores=None, **options):
    model.fit(X, labels)
    indices = np.searchsorted(model.classes_, model.predict(X)) if labels.dtype.kind == "U" else model.predict(X)
    save(name, model, [indices, scores(model) if scores else model.predict_proba(X)], **options)


classifier("words_linear", linear_model.LogisticRegression(), GRADES)
classifier("words_bayes", naive_bayes.GaussianNB(), GRADES)
classifier("words_forest", ensemble.RandomForestClassifier(3, max_depth=3, random_state=0), GRADES, zipmap=False, output_class_labels=True)
classifier("words_svc", svm.SVC(probability=True, random_state=0), GRADES)
# A smaller nu gives coefficients in the thousands, whose sum the file's float32 loses.
classifier("svc_two_classes", svm.NuSVC(nu=0.8, kernel="linear", probability=True, random_state=0), SIDES)
classifier("svc_margin", svm.SVC(kernel="sigmoid", coef0=-1), SIDES, lambda model: np.outer(model.decision_function(X), [1, -1]))
classifier("svc_votes", svm.SVC(kernel="poly", coef0=1), np.digitize(TARGET, [-1, 1]) * 10 - 10, lambda model: model.decision_function(X))
classifier("svc_pairs", svm.SVC(kernel="linear", decision_function_shape="ovo"), GRADES, lambda model: model.decision_function(X))

regressor = pipeline.make_pipeline(impute.SimpleImputer(), svm.SVR(kernel="poly", degree=2)).fit(HOLED, TARGET)
save("svr", regressor, [regressor.predict(HOLED)[:, None]], HOLED)
novelty = svm.OneClassSVM().fit(X[::-1] * 1.1)
save("one_class", novelty, [novelty.predict(X)[:, None], novelty.decision_function(X)[:, None]])
isolation = ensemble.IsolationForest(n_estimators=3, random_state=0).fit(X)
save("isolation", isolation, [isolation.predict(X)[:, None], isolation.decision_function(X)[:, None]])

for name, encoder, seen in [
    ("one_hot", preprocessing.OneHotEncoder(), CODES),
    ("one_hot_ignoring", preprocessing.OneHotEncoder(handle_unknown="ignore", drop="first"), CODES[:25]),
    ("ordinal", preprocessing.OrdinalEncoder(), CODES),
    ("ordinal_defaulting", preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-7), CODES[:25]),
]:
    # skl2onnx forgets the order of a choice that has all the columns.
    columns = compose.make_column_transformer((encoder, [2, 0]), (encoder, [1]), sparse_threshold=0).fit(seen)
    save(name, columns, [columns.transform(CODES).astype(float)], CODES)
