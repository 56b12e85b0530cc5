"""Times LightGBM's predict and lleaves on many rows, on one thread, and prints microseconds for each row as JSON.

    pip install lleaves "llvmlite<0.45" lightgbm
    python bench/peers/trees_history.py FOLDER SECONDS SHAPE [model.txt]

Without a file, it trains the shape from a seed. The folder gets the model, the rows and LightGBM's answers, both as
float64, and keeps what lleaves builds, which takes minutes.
"""

import hashlib
import json
import math
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path

import lightgbm
import lleaves
import numpy as np

ROWS = 32_768
BATCHES = (256, 2048, ROWS)
CATEGORICAL = [0, 1]
SHAPES = {
    "leafwise": {"num_leaves": 255, "num_iterations": 200},
    "classes": {"objective": "multiclass", "num_class": 3, "max_depth": 6, "num_leaves": 64, "num_iterations": 100},
}


def random_rows(random: np.random.Generator, shape: str, features: int) -> np.ndarray:
    """Values that float32 holds, so that both types of feature have the same answers."""
    x = random.standard_normal((ROWS, features), dtype=np.float32).astype(np.float64)
    if shape == "classes":
        x[random.random(x.shape) < 0.05] = np.nan
        x[:, CATEGORICAL] = random.integers(0, 24, (ROWS, len(CATEGORICAL)))
    return x


def train(shape: str) -> lightgbm.Booster:
    random = np.random.default_rng(0)
    x = random_rows(random, shape, 40)
    known = np.nan_to_num(x)
    y = np.tanh(known[:, 2:] @ random.standard_normal(38) / 4) + np.sin(known[:, 0]) * np.cos(known[:, 1]) / 2
    y += random.standard_normal(ROWS) / 4
    if shape == "classes":
        data = lightgbm.Dataset(x, np.digitize(y, [-0.4, 0.4]), categorical_feature=CATEGORICAL)
    else:
        data = lightgbm.Dataset(x, y)
    return lightgbm.train({**SHAPES[shape], "seed": 0, "verbose": -1, "num_threads": 1}, data)


def microseconds_per_row(predict: Callable[[np.ndarray], object], rows: np.ndarray, seconds: float) -> float:
    """The fastest pass over all the rows, at any batch size."""
    best = math.inf
    for batch in BATCHES:
        end = time.perf_counter() + seconds
        while True:
            start = time.perf_counter()
            for first in range(0, len(rows), batch):
                predict(rows[first : first + batch])
            best = min(best, time.perf_counter() - start)
            if time.perf_counter() >= end:
                break
    return 1e6 * best / len(rows)


def main(folder: Path, seconds: float, shape: str, given: str | None = None) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "model.txt"
    if given:
        shutil.copyfile(given, path)
    elif not path.exists():
        train(shape).save_model(path)
    booster = lightgbm.Booster(model_file=path)
    rows = random_rows(np.random.default_rng(1), shape, booster.num_feature())
    expected = booster.predict(rows, num_threads=1)
    rows.tofile(folder / "rows")
    expected.tofile(folder / "answers")

    compiled = lleaves.Model(model_file=str(path))
    built = folder / f"lleaves-{hashlib.sha256(path.read_bytes()).hexdigest()[:16]}.o"
    # With 50,000 leaves inlined into one function, LLVM had not finished after five minutes.
    leaves = sum(tree["num_leaves"] for tree in booster.dump_model()["tree_info"])
    compiled.compile(cache=str(built), finline=leaves < 30_000)
    np.testing.assert_allclose(compiled.predict(rows, n_jobs=1), expected, atol=1e-6)
    times = {
        "lightgbm": microseconds_per_row(lambda x: booster.predict(x, num_threads=1), rows, seconds),
        "lleaves": microseconds_per_row(lambda x: compiled.predict(x, n_jobs=1), rows, seconds),
    }
    print(json.dumps(times))


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]), *sys.argv[3:])
