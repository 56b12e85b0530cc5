"""Trains small models with the installed CatBoost, and writes them to a folder with its own answers."""

import json
import sys
from pathlib import Path

import catboost
import numpy as np

folder = Path(sys.argv[1])
random = np.random.default_rng(0)
COUNT, ROWS = 600, 100
SETTINGS = {"iterations": 8, "depth": 3, "verbose": False, "thread_count": 1, "allow_writing_files": False}

X = random.standard_normal((COUNT, 4)).astype(np.float32)
SIGNAL = X[:, 0] - X[:, 1] * X[:, 2] + random.standard_normal(COUNT) / 4
HOLES = random.random(X.shape) < [0.1, 0.1, 0, 0]
SIGNAL += 2 * HOLES[:, 0]
X[HOLES] = np.nan
POSITIVE, CLASSES = np.exp(SIGNAL / 4), np.digitize(SIGNAL, [-1, 1])
PAIRS = np.stack([SIGNAL, POSITIVE], 1)
# Training met no NaN in the last two columns.
TRIED = np.where(random.random((ROWS, 4)) < 0.1, np.nan, X[:ROWS])
cases = []


def record(name, model, given=TRIED, rows=None, formats=("cbm", "json"), **options):
    limit = {"ntree_end": options.get("iterations", 0)}
    is_classifier = isinstance(model, catboost.CatBoostClassifier)
    y = model.predict_proba(given, thread_count=1, **limit) if is_classifier else model.predict(given, thread_count=1, **limit)
    if is_classifier and model.get_all_params()["loss_function"] in ("Logloss", "CrossEntropy"):
        y = y[:, 1]
    x, y = ([str(float(value)) for value in np.asarray(array).flat] for array in (given if rows is None else rows, y))
    for extension in formats:
        file = f"{name}.{extension}"
        model.save_model(str(folder / file), format=extension)
        cases.append({"name": file, "file": file, "rows": len(given), "options": options, "x": x, "y": y})


def regressor(labels, rows=X, **settings):
    return catboost.CatBoostRegressor(**{**SETTINGS, **settings}).fit(rows, labels)


def classifier(labels, rows=X, **settings):
    return catboost.CatBoostClassifier(**{**SETTINGS, **settings}).fit(rows, labels)


CBM = {"formats": ["cbm"]}
for loss in ["Poisson", "Tweedie:variance_power=1.5", "MultiQuantile:alpha=0.2,0.5,0.9", "RMSEWithUncertainty"]:
    record(loss.split(":")[0], regressor(POSITIVE, loss_function=loss), **CBM)
record("NaN highest", regressor(SIGNAL, nan_mode="Max"))
record("three rounds", regressor(SIGNAL, loss_function="Quantile:alpha=0.3"), iterations=3, **CBM)
targets = regressor(PAIRS, loss_function="MultiRMSE")
targets.set_scale_and_bias(-2.5, [1, 7])
record("scale and bias", targets)
record("words for classes", classifier(np.where(SIGNAL > 0, "up", "down")))
record("classes", classifier(10 * CLASSES, grow_policy="Depthwise"))
record("absent class", classifier(np.array([0, 1, 3])[CLASSES], classes_count=5, loss_function="MultiClass"), **CBM)
record("one against all", classifier(CLASSES, loss_function="MultiClassOneVsAll"), **CBM)
record("several labels", classifier((PAIRS > 1).astype(int), loss_function="MultiLogloss"), **CBM)
record("Lossguide", regressor(SIGNAL, grow_policy="Lossguide", depth=6, max_leaves=9))

# The last value of each list is one that training never meets.
CODES = np.stack([random.integers(size, size=COUNT) for size in (2, 3, 5, 12)], 1)
TRIED_CODES = np.where(random.random((ROWS, 4)) < 0.1, -1, CODES[:ROWS])
MIXED = SIGNAL / 4 + CODES[:, 0] * (CODES[:, 2] % 2) + (CODES[:, 1] + CODES[:, 2]) % 3 + CODES[:, 3] % 4 * (X[:, 3] > 0)
NUMBERS = [[0, 1, 2], [-1, 0, 1, -2], [10, 200, 3000, -400, 5, 7], [*range(11), -12345678, 16777215]]
WORDS = [["buy", "sell", "hold"], *NUMBERS[1:3], ["", "é", *("abcdefghijklm"[i:] * i for i in range(1, 11)), "z"]]
LARGE = [*NUMBERS[:3], [(-1) ** i * int("918273645546372"[: i + 4]) for i in range(12)] + [10**14]]


def table(values, numeric, codes):
    columns = [np.array(each, object)[column] for each, column in zip(values, codes.T)]
    return np.column_stack([columns[0], numeric.astype(object), *columns[1:]])


def add_categorical(name, fit, labels, values=NUMBERS, formats=("cbm", "json"), options=None, **settings):
    model = fit(labels, table(values, X, CODES), cat_features=[0, 5, 6, 7], **{"iterations": 40, "depth": 5, **settings})
    by_code = [range(len(each)) if isinstance(each[0], str) else each for each in values]
    given, rows = (table(each, TRIED, TRIED_CODES) for each in (values, by_code))
    record(name, model, given, rows, formats, **(options or {}))


add_categorical("combinations", regressor, MIXED, iterations=200, nan_mode="Max", one_hot_max_size=3)
add_categorical("one-hot", regressor, MIXED, one_hot_max_size=20, **CBM)
add_categorical("categories and classes", classifier, np.digitize(MIXED, [1, 3]), grow_policy="Depthwise", **CBM)
TYPES = ["Borders:TargetBorderCount=3", "Buckets:TargetBorderCount=2", "BinarizedTargetMeanValue:TargetBorderCount=9", "Counter"]
add_categorical("every CTR", regressor, MIXED, simple_ctr=TYPES, combinations_ctr=TYPES)
TWINS = ["Borders:TargetBorderCount=1", "Borders:TargetBorderCount=4"]
add_categorical("twin CTRs", regressor, MIXED, simple_ctr=TWINS, **CBM)
add_categorical("words", regressor, MIXED, WORDS, options={"categories": {"0": WORDS[0], "7": WORDS[3]}})
add_categorical("large", regressor, MIXED, LARGE, options={"categories": "values", "features": "float64"}, **CBM)

regressor(MIXED, table(NUMBERS, X, CODES), cat_features=[0, 5, 6, 7], simple_ctr=TWINS).save_model(
    str(folder / "twin CTRs.json"), format="json"
)
notes = np.column_stack([X.astype(object), np.where(SIGNAL > 0, "strong buy", "weak sell")])
classifier(SIGNAL > 0, notes, text_features=[4]).save_model(str(folder / "text.cbm"))
vectors = [[row[0], row[2:]] for row in X]
classifier(SIGNAL > 0, vectors, embedding_features=[1]).save_model(str(folder / "embedding.cbm"))
(folder / "cases.json").write_text(json.dumps(cases))
