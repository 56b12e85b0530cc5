"""Trains CatBoost models from a seed, once, and times CatBoost's own evaluator on one row at a time, from C.

CatBoost's C API answers one row with `CalcFlatSingle`. Its C library is in no package registry, but the Python package has
the same function, unexported, so this finds it in the symbol table. That needs Linux, `nm` and `cc`.
"""

import ctypes
import json
import subprocess
import sys
import time
from pathlib import Path

import catboost
import numpy as np

folder, seconds, names = Path(sys.argv[1]), float(sys.argv[2]), sys.argv[3:]
TRAINING_ROWS, ROWS = 2000, 4096
CATEGORY_COUNTS = (2, 7, 24, 200)
SYMBOLS = {
    "start": "PyInit__catboost",
    "get": "_ZNK10TFullModel19GetCurrentEvaluatorEv",
    "calc": "_ZNK3NCB16NModelEvaluation7NDetail13TCpuEvaluator14CalcFlatSingleE",
    "hash": "_Z18CalcCatFeatureHash",
}
# The first field of the Cython object, after its header and its table of methods.
MODEL_OFFSET = object.__basicsize__ + ctypes.sizeof(ctypes.c_void_p)


def addresses():
    library = catboost._catboost.__file__
    listed = subprocess.run(["nm", "-p", "--defined-only", library], capture_output=True, text=True, check=True).stdout
    offsets = {key: int(listed[: listed.index(f" {name}") - 2][-16:], 16) for key, name in SYMBOLS.items()}
    base = ctypes.cast(ctypes.CDLL(library).PyInit__catboost, ctypes.c_void_p).value - offsets["start"]
    return {key: ctypes.c_void_p(base + offset) for key, offset in offsets.items()}


def make_rows(random, count, numeric, categorical):
    codes = [random.integers(size, size=count) for size in CATEGORY_COUNTS[:categorical]]
    return np.column_stack([random.standard_normal((count, numeric)), *codes]).astype(np.float32)


def as_given(rows, numeric):
    return np.column_stack([rows[:, :numeric].astype(object), rows[:, numeric:].astype(int).astype(object)])


def train(path, trees, depth, numeric, categorical):
    random = np.random.default_rng(0)
    rows = make_rows(random, TRAINING_ROWS, numeric, categorical)
    target = np.sin(rows * random.uniform(1, 2, rows.shape[1])).sum(1) + rows[:, 0] * np.cos(rows[:, -1])
    model = catboost.CatBoostRegressor(trees, depth=depth, border_count=32, verbose=False, allow_writing_files=False)
    model.fit(as_given(rows, numeric), target, cat_features=list(range(numeric, rows.shape[1]))).save_model(str(path))


folder.mkdir(parents=True, exist_ok=True)
subprocess.run(["cc", "-O2", "-shared", "-fPIC", Path(__file__).with_suffix(".c"), "-o", folder / "timer.so"], check=True)
timer, found, medians = ctypes.CDLL(str(folder / "timer.so")), addresses(), {}
for name in names:
    trees, depth, numeric, categorical = map(int, name.split("-"))
    path = folder / f"{name}.cbm"
    if not path.exists():
        train(path, trees, depth, numeric, categorical)
    model = catboost.CatBoostRegressor().load_model(str(path))
    rows = make_rows(np.random.default_rng(1), ROWS, numeric, categorical)
    expected = model.predict(as_given(rows, numeric))
    rows.tofile(folder / f"{name}.rows")
    expected.tofile(folder / f"{name}.answers")

    # The evaluator takes the bits of a category's hash in place of a float.
    for row in rows:
        row.view(np.int32)[numeric:] = [timer.hash_of(found["hash"], b"%d" % value) for value in row[numeric:]]
    handle = ctypes.c_void_p.from_address(id(model._object) + MODEL_OFFSET)
    answers, passes, end = np.zeros(ROWS), [], time.monotonic() + seconds
    while len(passes) < 2 or time.monotonic() < end:
        passes.append(np.zeros(ROWS))
        sizes = [ctypes.c_size_t(size) for size in (trees, *rows.shape)]
        timer.time_rows(found["get"], found["calc"], handle, sizes[0], rows.ctypes, *sizes[1:], answers.ctypes, passes[-1].ctypes)
    np.testing.assert_allclose(answers, expected, rtol=1e-9, atol=1e-9)
    medians[name] = np.median(passes[1:])
print(json.dumps({"version": catboost.__version__, "medians": medians}))
