"""Trains small models with the installed XGBoost and LightGBM, and writes them to a folder with their own answers."""

import json
import sys
import warnings
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import xgboost

warnings.simplefilter("ignore")
folder = Path(sys.argv[1])
random = np.random.default_rng(0)
COUNT, ROWS = 400, 60

X = random.standard_normal((COUNT, 4)).astype(np.float32)
SIGNAL = X[:, 0] - X[:, 1] * X[:, 2] + random.standard_normal(COUNT)
X[random.random(X.shape) < 0.1] = np.nan
POSITIVE, BINARY, CLASSES = np.exp(SIGNAL / 4), SIGNAL > 0, np.digitize(SIGNAL, [-1, 1])
PAIRS = np.stack([SIGNAL, POSITIVE], 1)
cases = []


def record(name, model, predicted, rows=X, **options):
    is_lightgbm = isinstance(model, lightgbm.Booster)
    for extension in ["txt"] if is_lightgbm else ["json", "ubj"]:
        file = f"{'lightgbm' if is_lightgbm else 'xgboost'} {name}.{extension}"
        model.save_model(folder / file)
        x, y = ([str(float(value)) for value in np.asarray(array)[:ROWS].flat] for array in (rows, predicted))
        cases.append({"name": file, "file": file, "rows": ROWS, "options": options, "x": x, "y": y})


def add_xgboost(name, labels, rounds=6, **settings):
    data = xgboost.DMatrix(X, labels, label_lower_bound=POSITIVE, label_upper_bound=POSITIVE)
    booster = xgboost.train({"max_depth": 3, "nthread": 1, **settings}, data, rounds)
    record(name, booster, booster.predict(data))
    return booster


LIGHTGBM = {"num_leaves": 6, "min_data_in_leaf": 5, "min_data_per_group": 5, "num_threads": 1, "verbose": -1}


def add_lightgbm(name, labels, rounds=6, **settings):
    booster = lightgbm.train({**LIGHTGBM, **settings}, lightgbm.Dataset(X, labels, group=[20] * (COUNT // 20)), rounds)
    record(name, booster, booster.predict(X))


for objective in ["squarederror", "squaredlogerror", "pseudohubererror", "absoluteerror", "gamma", "tweedie"]:
    add_xgboost(objective, POSITIVE, objective=f"reg:{objective}")
for objective in ["count:poisson", "survival:cox", "survival:aft"]:
    add_xgboost(objective, POSITIVE, objective=objective)
for objective in ["reg:logistic", "binary:logistic", "binary:logitraw", "binary:hinge"]:
    add_xgboost(objective, BINARY, objective=objective)
for objective in ["pairwise", "ndcg", "map"]:
    add_xgboost(objective, BINARY, objective=f"rank:{objective}", lambdarank_unbiased=objective == "ndcg")
for objective in ["multi:softprob", "multi:softmax"]:
    add_xgboost(objective, CLASSES, objective=objective, num_class=3)
add_xgboost("quantiles", SIGNAL, 12, objective="reg:quantileerror", quantile_alpha=[0.4, 0.45, 0.5, 0.55], eta=1)
add_xgboost("expectiles", SIGNAL, objective="reg:expectileerror", expectile_alpha=[0.2, 0.5, 0.9])
add_xgboost("expectiles from 1", SIGNAL, objective="reg:expectileerror", expectile_alpha=[0.2, 0.9], base_score=1)
add_xgboost("dart", SIGNAL, booster="dart", rate_drop=0.5, one_drop=1)
add_xgboost("dropout", CLASSES, objective="multi:softprob", num_class=3, rate_drop=0.5)
add_xgboost("linear", CLASSES, booster="gblinear", objective="multi:softprob", num_class=3)
add_xgboost("pruned", SIGNAL, tree_method="exact", gamma=20)
vectors = add_xgboost("vector leaves", PAIRS, multi_strategy="multi_output_tree", num_parallel_tree=2, subsample=0.7)
record("2 rounds of vectors", vectors, vectors.predict(xgboost.DMatrix(X), iteration_range=(0, 2)), iterations=2)

for objective in ["regression", "regression_l1", "huber", "fair", "quantile", "mape", "poisson", "gamma", "tweedie"]:
    add_lightgbm(objective, POSITIVE, objective=objective)
for objective in ["binary", "cross_entropy", "cross_entropy_lambda", "lambdarank", "rank_xendcg"]:
    add_lightgbm(objective, BINARY, objective=objective)
for objective in ["multiclass", "multiclassova"]:
    add_lightgbm(objective, CLASSES, objective=objective, num_class=3)
add_lightgbm("dart", SIGNAL, boosting="dart", drop_rate=0.9, skip_drop=0, monotone_constraints=[1, 0, 0, 0])
add_lightgbm("rf", SIGNAL, boosting="rf", bagging_freq=1, bagging_fraction=0.6)
add_lightgbm("linear leaves", CLASSES, 8, objective="multiclass", num_class=3, linear_tree=True)

stopping = {"n_estimators": 50, "learning_rate": 0.8, "n_jobs": 1}
held_out = [(X[300:], SIGNAL[300:])]
stopped = xgboost.XGBRegressor(**stopping, early_stopping_rounds=3)
stopped.fit(X[:300], SIGNAL[:300], eval_set=held_out, verbose=False)
booster = stopped.get_booster()
assert stopped.best_iteration + 1 < booster.num_boosted_rounds()
record("stopped class", stopped, stopped.predict(X))
record("stopped class in full", stopped, booster.predict(xgboost.DMatrix(X)), iterations="all")
record("stopped booster", booster, booster.predict(xgboost.DMatrix(X)))
stopped = lightgbm.LGBMRegressor(**stopping, verbose=-1)
stopped.fit(X[:300], SIGNAL[:300], eval_set=held_out, callbacks=[lightgbm.early_stopping(3, verbose=False)])
assert stopped.best_iteration_ < 40
record("stopped class", stopped.booster_, stopped.predict(X))

frame = pd.DataFrame({"bid size": X[:, 0]})
frame["venue"] = pd.Categorical(random.choice([40000, 7, 300], COUNT), categories=np.array([40000, 7, 300], np.uint16))
frame["side"] = pd.Categorical(random.choice(["buy", "sell"], COUNT))
frame["ofi(1s)"] = X[:, 1]
frame["hour"] = pd.Categorical(random.choice(["9", "10", "11"], COUNT), ordered=True)
codes = frame.apply(lambda column: column.cat.codes if column.dtype == "category" else column)
values = codes.assign(venue=frame["venue"].astype(float), hour=frame["hour"].astype(float))
labels = SIGNAL + 3 * (codes["venue"] == 1) - 2 * codes["side"] + 2 * codes["hour"]
for model in (
    lightgbm.train(LIGHTGBM, lightgbm.Dataset(frame, labels), 6),
    xgboost.XGBRegressor(n_estimators=6, max_depth=3, enable_categorical=True, n_jobs=1).fit(frame, labels),
):
    record("category values", model, model.predict(frame), values, categories="values")
    record("category codes", model, model.predict(frame), codes, categories="codes")

(folder / "cases.json").write_text(json.dumps(cases))
