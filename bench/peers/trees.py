"""Times lleaves and tl2cgen on a LightGBM file, called from C, and prints a line of JSON for each.

    pip install lleaves "llvmlite<0.45" tl2cgen
    python bench/peers/trees.py model.txt BUILD_FOLDER

They take minutes to compile a large model, so what they build is kept in the folder.
"""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

import lleaves
import numpy as np
import tl2cgen
import treelite

ROWS = 1024


def build_lleaves(path: Path, built: Path) -> None:
    model = lleaves.Model(model_file=str(path))
    # With 1,000 trees inlined into one function, LLVM had not finished after seven minutes.
    model.compile(cache=str(built), finline=model.num_trees() < 1000)


def build_tl2cgen(path: Path, built: Path) -> None:
    model = treelite.frontend.load_lightgbm_model(str(path))
    tl2cgen.export_lib(model, toolchain="gcc", libpath=built, params={"parallel_comp": 16})


PEERS = {
    "lleaves": (build_lleaves, "o", "forest_root(row, &result, 0, 1)"),
    "tl2cgen": (build_tl2cgen, "so", "predict(row, 0, &result)"),
}


def main(path: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    model = treelite.frontend.load_lightgbm_model(str(path))
    rows = np.random.default_rng(0).standard_normal((ROWS, model.num_feature))
    expected = treelite.gtil.predict(model, rows[-1:]).item()
    for peer, (build, extension, call) in PEERS.items():
        program = folder / f"{peer}-{hashlib.sha256(path.read_bytes()).hexdigest()[:16]}"
        if not program.exists():
            built = program.with_suffix(f".{extension}")
            build(path, built)
            macros = [f"-DROWS={ROWS}", f"-DFEATURES={model.num_feature}", f"-DPREDICT={call}"]
            driver = Path(__file__).with_suffix(".c")
            subprocess.run(["cc", "-O2", *macros, driver, built, "-o", program, "-lm"], check=True)
        printed = subprocess.run([program], input=rows.tobytes(), capture_output=True, check=True).stdout
        p50, p99, result = map(float, printed.split())
        if abs(result - expected) > 1e-6:
            sys.exit(f"{peer} predicts {result}, not {expected}")
        print(json.dumps({"peer": peer, "p50": p50, "p99": p99}), flush=True)


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
