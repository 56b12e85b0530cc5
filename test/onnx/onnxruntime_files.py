"""Writes small files with ONNX Runtime's own operators into a folder, each with a case that holds its answers."""

import itertools
import json
import logging
import sys
from pathlib import Path

# ONNX Runtime's tools import PyTorch if they find it, which takes longer than all the rest.
sys.modules["torch"] = None

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

import onnxruntime as ort
from onnxruntime import quantization as q

logging.disable(logging.WARNING)
ort.set_default_logger_severity(3)
FOLDER = Path(sys.argv[1])
LEVEL = ort.GraphOptimizationLevel
random = np.random.default_rng(1)
numbers = itertools.count()


def floats(*shape, scale=1.0):
    return (scale * random.standard_normal(shape)).astype(np.float32)


def weights(*shape):
    return floats(*shape, scale=0.3)


def integers(dtype, least, end, *shape):
    return random.integers(least, end, shape).astype(dtype)


def session(path, level=LEVEL.ORT_DISABLE_ALL, save=""):
    options = ort.SessionOptions()
    options.graph_optimization_level = level
    options.optimized_model_filepath = str(save)
    options.intra_op_num_threads = 1
    return ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def record(name, inputs, steps=0.0):
    """`steps` is the error that rounding the other way may cause, as a share of the largest output."""
    path = FOLDER / f"{name}.onnx"
    running = session(path)
    outputs = dict(zip([y.name for y in running.get_outputs()], running.run(None, inputs), strict=True))

    def listed(tensors):
        return {k: {"dtype": str(v.dtype), "dims": v.shape, "data": v.ravel().tolist()} for k, v in tensors.items()}

    atol = max(2e-5, steps * max(float(np.abs(y).max()) for y in outputs.values()))
    case = {
        "model": f"../{path.name}",
        "shapes": {key: x.shape for key, x in inputs.items()},
        "runs": [{"inputs": listed(inputs), "outputs": listed(outputs)}],
        "atol": atol,
        "rtol": 1e-5,
    }
    (FOLDER / name).mkdir()
    (FOLDER / name / "case.json").write_text(json.dumps(case))


def write(name, nodes, inputs, stored, outputs, batch=None):
    def described(key, x):
        shape = (batch, *x.shape[1:]) if batch else x.shape
        return helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(x.dtype), shape)

    graph = helper.make_graph(
        nodes,
        name,
        [described(key, x) for key, x in inputs.items()],
        [onnx.ValueInfoProto(name=y) for y in outputs],
        [numpy_helper.from_array(np.asarray(x), key) for key, x in stored.items()],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = onnx.shape_inference.infer_shapes(helper.make_model(graph, opset_imports=opsets, ir_version=10))
    onnx.save(model, FOLDER / f"{name}.onnx")


def single(operator, *operands, outputs="y", domain="com.microsoft", **attributes):
    """One node. Its first operand is the model's input, and None or "-" leaves an operand or an output out."""
    name = f"{operator}_{next(numbers)}"
    names = ["" if x is None else f"x{i}" for i, x in enumerate(operands)]
    results = [y.strip("-") for y in outputs.split()]
    stored = {key: x for key, x in zip(names[1:], operands[1:], strict=True) if key}
    nodes = [helper.make_node(operator, names, results, domain=domain, **attributes)]
    write(name, nodes, {"x0": operands[0]}, stored, filter(None, results))
    record(name, {"x0": operands[0]})


def fused_operators():
    for activation, extra in {
        "Tanh": {},
        "LeakyRelu": {"activation_alpha": 0.2},
        "HardSigmoid": {"activation_alpha": 0.3, "activation_beta": 0.4},
        "Selu": {"activation_alpha": 1.5, "activation_gamma": 1.2},
    }.items():
        single("FusedGemm", floats(5, 3), floats(4, 5), floats(4), transA=1, transB=1, activation=activation, **extra)
    convolution = (floats(2, 3, 6), floats(4, 3, 3), floats(4))
    single("FusedConv", *convolution, floats(2, 4, 4), activation="Clip", activation_params=[-0.5, 1.0])
    single("FusedConv", *convolution, pads=[2, 0], activation="HardSigmoid", activation_params=[0.3, 0.4])
    single("FusedMatMul", floats(5, 2, 3, 4), floats(5, 2, 3, 6), transBatchA=1, transBatchB=1, transA=1, alpha=0.5)
    single("TransposeMatMul", floats(2, 4, 5), floats(3, 5), transB=1)
    x = floats(2, 3, 8)
    for operator, bias in [("Gelu", []), ("BiasGelu", [floats(8)]), ("FastGelu", [floats(8)]), ("QuickGelu", [])]:
        single(operator, x, *bias)
    # Values so small that the default epsilon matters.
    small = [floats(2, 3, 8, scale=1e-3), floats(3, 8, scale=1e-3)]
    single("SkipLayerNormalization", *small, floats(8), floats(8), floats(8, scale=1e-3), outputs="y - - s", epsilon=1e-12)
    single("SkipLayerNormalization", *small, floats(8))
    single("SkipSimplifiedLayerNormalization", *small, floats(8), floats(8, scale=1e-3), outputs="y - - s")
    single("SimplifiedLayerNormalization", x, floats(8), domain="", axis=-1, epsilon=0.1)


def transformer_operators():
    tokens, segments = integers(np.int32, 0, 9, 2, 4), integers(np.int32, 0, 2, 2, 4)
    mask = np.int32([[1, 1, 1, 0], [1, 1, 0, 0]])
    tables = [floats(9, 8), floats(6, 8), floats(2, 8), floats(8), floats(8)]
    single("EmbedLayerNormalization", tokens, segments, *tables, mask, outputs="y n s")
    places = np.int32([[5, 1, 0, 2]])
    single("EmbedLayerNormalization", tokens, None, *tables[:2], None, *tables[3:], None, places, outputs="y n")
    rounded = [integers(np.uint8, 0, 256, *table.shape) for table in tables]
    scales, zeros = np.float32([0.01, 0.02, 0.03, 0.015, 0.005]), np.uint8([120, 125, 130, 100, 140])
    single("QEmbedLayerNormalization", tokens, segments, *rounded, mask, *scales, *zeros, outputs="y n")

    x, projection, past = floats(2, 4, 8), (weights(8, 24), floats(24)), floats(2, 2, 2, 3, 4)
    for padding in [None, np.int32([3, 2]), np.int32([4, 3, 1, 2]), mask, integers(np.int32, 0, 2, 2, 4, 4) | mask[1]]:
        single("Attention", x, *projection, padding, num_heads=2)
    single("Attention", x, *projection, mask, None, floats(1, 2, 4, 4), num_heads=2, scale=0.3, mask_filter_value=-2.0)
    single("Attention", x, *projection, None, past, outputs="y present", num_heads=2, unidirectional=1)
    single("Attention", x, weights(8, 20), floats(20), mask, num_heads=2, unidirectional=1, qkv_hidden_sizes=[4, 4, 12])
    whole = [integers(np.uint8, 0, 256, 2, 4, 8), integers(np.int8, -60, 60, 8, 24), floats(24), np.float32(0.01)]
    single("QAttention", *whole, np.abs(floats(24, scale=0.01)), mask, np.uint8(120), np.zeros(24, np.int8), num_heads=2)

    keys, values = floats(2, 5, 8), floats(2, 5, 8)
    single("MultiHeadAttention", x, keys, floats(2, 5, 6), floats(22), np.int32([5, 2]), floats(2, 1, 4, 5), num_heads=2)
    single("MultiHeadAttention", x, floats(2, 2, 5, 4), floats(2, 2, 5, 4), floats(24), num_heads=2)
    for queries in [floats(2, 5, 8), x[:, :1]]:
        single("MultiHeadAttention", queries, keys, values, num_heads=2, unidirectional=1)
    cached = [x, floats(2, 4, 8), floats(2, 4, 8), None, None, None, *past]
    single("MultiHeadAttention", *cached, outputs="y k v", num_heads=2, unidirectional=1)
    single("RotaryEmbedding", x, np.int64([2]), floats(7, 2), floats(7, 2))
    angles = [integers(np.int64, 0, 7, 2, 4), floats(7, 1), floats(7, 1)]
    single("RotaryEmbedding", x, *angles, num_heads=2, rotary_embedding_dim=2, interleaved=1)


def quantized_operators(dtype):
    least = np.iinfo(dtype).min

    def grid(scale):
        return [np.float32(scale), dtype(least + random.integers(100, 150))]

    def tensor(*shape):
        return [integers(dtype, least, least + 256, *shape), *grid(random.uniform(0.01, 0.03))]

    # Weights of 7 bits, since ONNX Runtime saturates sums of larger ones on some processors.
    def columns(*shape, count):
        return [integers(np.int8, -60, 60, *shape), random.uniform(0.002, 0.004, count).astype(np.float32)]

    single("QLinearAdd", *tensor(2, 3, 4), *tensor(4), *grid(0.037))
    single("QLinearMul", *tensor(2, 3, 4), *tensor(3, 1), *grid(0.047))
    single("QLinearSigmoid", *tensor(3, 9), np.float32(1 / 256), dtype(least))
    single("QLinearLeakyRelu", tensor(3, 9)[0], np.float32(0.02), None, np.float32(0.0313), None, alpha=0.3)
    for opset in [12, 13]:
        single("QLinearSoftmax", *tensor(2, 4, 3), np.float32(0.0041), dtype(least), axis=1, opset=opset)
    single("QLinearConcat", *map(np.asarray, grid(0.023)), *tensor(2, 3), *tensor(2, 5), axis=-1)
    single("QLinearWhere", floats(2, 6) > 0, *tensor(2, 6), *tensor(6), *grid(0.023))
    single("NhwcMaxPool", tensor(1, 5, 6, 3)[0], kernel_shape=[2, 3], pads=[1, 0, 0, 1], strides=[2, 1])
    bias = integers(np.int32, -999, 999, 4)
    for last in [0, 1]:
        x = tensor(2, 4, 5, 4)
        single("QLinearAveragePool", *x, *grid(0.017), kernel_shape=[2, 2], pads=[1, 0, 0, 0], channels_last=last)
        single("QLinearGlobalAveragePool", *x, *grid(0.007), channels_last=last)
        filters = [*columns(4, 4, 2, 2, count=4), np.int8(0)]
        single("QLinearConv", *x, *filters, *grid(0.017), bias, pads=[1, 0, 0, 1], channels_last=last)
    product = [*tensor(3, 8), *columns(4, 8, count=4), np.zeros(4, np.int8), bias]
    single("QGemm", *product, *grid(0.007), transB=1, alpha=0.7)
    if dtype == np.uint8:
        single("QGemm", *product, transB=1)
        (a, scale, zero), (b, scales) = tensor(2, 3, 8), columns(8, 4, count=4)
        single("MatMulIntegerToFloat", a, b, scale, scales, zero, np.int8([1, -2, 0, 3]), floats(4))
        single("DynamicQuantizeMatMul", floats(2, 3, 8), b, scales, np.int8([1, -2, 0, 3]), floats(4))


def packed_operators():
    for bits in [2, 4, 8]:
        packed = [floats(2, 40), integers(np.uint8, 0, 256, 5, 3, 2 * bits), floats(5, 3, scale=0.5**bits)]
        shape = {"K": 40, "N": 5, "bits": bits, "block_size": 16}
        single("MatMulNBits", *packed, **shape)
        single("MatMulNBits", *packed, integers(np.uint8, 0, 256, 5, -(-3 * bits // 8)), None, floats(5), **shape)
        if bits == 4:
            single("MatMulNBits", *packed, floats(5, 3) + 8, **shape)


class Network:
    """Builds a model of standard operators: `net.Add(a, b)` gives the name of the sum."""

    def __init__(self):
        self.nodes = []
        self.stored = {}

    def __getattr__(self, operator):
        def add(*operands, **attributes):
            name = f"{operator}{len(self.nodes)}"
            names = [x if isinstance(x, str) else f"{name}_{i}" for i, x in enumerate(operands)]
            self.stored |= {key: x for key, x in zip(names, operands, strict=True) if not isinstance(x, str)}
            self.nodes.append(helper.make_node(operator, names, [name], name, **attributes))
            return name

        return add

    def linear(self, x, inputs, outputs):
        return self.Add(self.MatMul(x, weights(inputs, outputs)), weights(outputs))


def mlp(net):
    hidden = net.LeakyRelu(net.Gemm(net.Flatten("x"), weights(16, 48), weights(16), transB=1), alpha=0.1)
    gated = net.Mul(net.Sigmoid(net.linear(hidden, 16, 16)), hidden)
    return net.Softmax(net.linear(net.Concat(gated, hidden, axis=1), 32, 4))


def cnn(net):
    first = net.Relu(net.Conv(net.Transpose("x", perm=[0, 2, 1]), weights(8, 4, 3), weights(8)))
    second = net.Relu(net.Add(net.Conv(first, weights(8, 8, 3), weights(8), pads=[2, 0]), first))
    pooled = net.AveragePool(net.MaxPool(second, kernel_shape=[2]), kernel_shape=[3])
    return net.Gemm(net.Flatten(net.GlobalAveragePool(pooled)), weights(8, 3), weights(3))


def recurrent(operator, gates):
    def build(net):
        parameters = [weights(1, gates * 8, 4), weights(1, gates * 8, 8), weights(1, gates * 16)]
        states = getattr(net, operator)(net.Transpose("x", perm=[1, 0, 2]), *parameters, hidden_size=8)
        return net.linear(net.Squeeze(net.Gather(states, np.int64(-1)), np.int64([0])), 8, 3)

    return build


def transformer(net):
    x = net.linear("x", 4, 16)

    def heads(order):
        return net.Transpose(net.Reshape(net.linear(x, 16, 16), np.int64([0, 0, 2, 8])), perm=order)

    scores = net.Div(net.MatMul(heads([0, 2, 1, 3]), heads([0, 2, 3, 1])), np.float32(8))
    mixed = net.Transpose(net.MatMul(net.Softmax(scores), heads([0, 2, 1, 3])), perm=[0, 2, 1, 3])
    attended = net.linear(net.Reshape(mixed, np.int64([0, 0, 16])), 16, 16)
    x = net.LayerNormalization(net.Add(attended, x), floats(16), weights(16))
    wide = net.linear(x, 16, 32)
    curve = net.Add(net.Erf(net.Div(wide, np.float32(2**0.5))), np.float32(1))
    return net.linear(net.Mul(net.Mul(wide, curve), np.float32(0.5)), 32, 2)


def fused_transformer(net):
    """As the transformer optimiser writes it."""
    x = net.linear("x", 4, 16)
    attended = net.Attention(x, weights(16, 48), weights(48), num_heads=2, unidirectional=1, domain="com.microsoft")
    x = net.SkipLayerNormalization(attended, x, floats(16), weights(16), domain="com.microsoft")
    return net.linear(net.FastGelu(net.MatMul(x, weights(16, 32)), weights(32), domain="com.microsoft"), 32, 2)


def embedding(net):
    return net.linear(net.Gather(floats(9, 32), "x"), 32, 6)


def image(net):
    return net.Conv(net.Unsqueeze("x", np.int64([1])), weights(16, 1, 3, 3))


class Calibration(q.CalibrationDataReader):
    def __init__(self):
        self.rows = iter([{"x": floats(16, 12, 4)}])

    def get_next(self):
        return next(self.rows, None)


def static(form, activations=q.QuantType.QUInt8, weight_type=q.QuantType.QInt8, **options):
    def quantize(source, target):
        types = {"activation_type": activations, "weight_type": weight_type}
        q.quantize_static(source, target, Calibration(), quant_format=form, reduce_range=True, **types, **options)

    return quantize


def four_bits(make):
    def quantize(source, target):
        quantizer = make(onnx.load(source))
        quantizer.process()
        onnx.save(quantizer.model.model, target)

    return quantize


def blocks(**options):
    return four_bits(lambda model: MatMulNBitsQuantizer(model, block_size=16, **options))


def dynamic(source, target):
    q.quantize_dynamic(source, target, per_channel=True, reduce_range=True)


# Each with the error that a value which rounds the other way may cause.
BYTES = {
    "dynamic": (dynamic, 0.02),
    "operators": (static(q.QuantFormat.QOperator), 0.02),
    "qdq": (static(q.QuantFormat.QDQ, per_channel=True), 0.02),
}
NIBBLES = {
    "qdq_int4": (static(q.QuantFormat.QDQ, q.QuantType.QUInt16, q.QuantType.QInt4), 0.001),
    "qdq_uint4": (static(q.QuantFormat.QDQ, q.QuantType.QUInt4, extra_options={"UseQDQContribOps": True}), 0),
    "blocks": (blocks(), 0),
    "qdq_blocks": (blocks(quant_format=q.QuantFormat.QDQ, is_symmetric=True), 0),
    "fp4": (four_bits(lambda model: MatMulBnb4Quantizer(model, MatMulBnb4Quantizer.FP4, 16)), 0),
    "nf4": (four_bits(lambda model: MatMulBnb4Quantizer(model, MatMulBnb4Quantizer.NF4, 16)), 0),
}


def save_network(name, build, x):
    net = Network()
    output = build(net)
    write(name, net.nodes, {"x": x}, net.stored, [output], batch="batch")
    return FOLDER / f"{name}.onnx"


def network(name, build, quantizers, x):
    """Saves a model from ONNX Runtime's optimiser, and from each quantizer both before and after that."""
    source = save_network(name, build, x)
    session(source, LEVEL.ORT_ENABLE_ALL, FOLDER / f"{name}_optimised.onnx")
    record(f"{name}_optimised", {"x": x})
    for label, (quantize, steps) in quantizers.items():
        quantize(source, FOLDER / f"{name}_{label}.onnx")
        record(f"{name}_{label}", {"x": x}, steps)
        if label in BYTES:
            session(FOLDER / f"{name}_{label}.onnx", LEVEL.ORT_ENABLE_ALL, FOLDER / f"{name}_{label}_optimised.onnx")
            record(f"{name}_{label}_optimised", {"x": x}, steps)


fused_operators()
transformer_operators()
quantized_operators(np.uint8)
quantized_operators(np.int8)
packed_operators()
windows = floats(2, 12, 4)
network("mlp", mlp, BYTES | NIBBLES, windows)
network("cnn", cnn, BYTES, windows)
network("lstm", recurrent("LSTM", 4), BYTES, windows)
network("gru", recurrent("GRU", 3), {"dynamic": BYTES["dynamic"]}, windows)
network("transformer", transformer, BYTES, windows)
save_network("transformer_fused", fused_transformer, windows)
record("transformer_fused", {"x": windows})
tables = {f"blocks_{s}": (blocks(op_types_to_quantize=("Gather",), is_symmetric=s), 0) for s in [False, True]}
network("embedding", embedding, tables, integers(np.int64, 0, 9, 2, 5))
session(save_network("image", image, windows), LEVEL.ORT_ENABLE_ALL, FOLDER / "image_optimised.onnx")
