"""Quantize MODEL with ONNX Runtime's own tools, both ways, into FOLDER. A way that fails writes nothing."""

import contextlib
import logging
import sys
from pathlib import Path

import numpy as np
import onnx

from onnxruntime import quantization


class RandomSamples(quantization.CalibrationDataReader):
    def __init__(self, model: str):
        shapes = {i.name: [d.dim_value or 1 for d in i.type.tensor_type.shape.dim] for i in onnx.load(model).graph.input}
        random = np.random.default_rng(0)
        self.samples = ({name: random.standard_normal(shape, dtype=np.float32) for name, shape in shapes.items()} for _ in range(16))

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.samples, None)


model, folder = sys.argv[1], Path(sys.argv[2])
logging.disable(logging.WARNING)
with contextlib.suppress(Exception):
    quantization.quantize_dynamic(model, folder / "dynamic.onnx", op_types_to_quantize=["MatMul", "Gemm", "LSTM"])
with contextlib.suppress(Exception):
    quantization.quantize_static(model, folder / "static.onnx", RandomSamples(model), activation_type=quantization.QuantType.QUInt8)
