"""Checks a server with NVIDIA's client, as it comes. Usage: triton_client.py CHECK JSON"""

# `refused` calls each lambda at once, so none outlives its turn of a loop.
# ruff: noqa: B023

import json
import os
import queue
import signal
import sys
from pathlib import Path

import grpc as grpcio
import numpy as np
from google.protobuf.struct_pb2 import Struct
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from tritonclient import grpc, http
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

given = json.loads(sys.argv[2])
model = given["model"]
http_address = given["http"].split("//")[1]


def clients():
    return [(http, http.InferenceServerClient(http_address)), (grpc, grpc.InferenceServerClient(given["grpc"]))]


def tensors(protocol, arrays, **options):
    return [
        protocol.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)).set_data_from_numpy(array, **options)
        for name, array in arrays.items()
    ]


def refused(call, http_status, grpc_status, text):
    try:
        call()
    except InferenceServerException as error:
        assert error.status() in (str(http_status), f"StatusCode.{grpc_status}"), error
        assert text in error.message(), error
    else:
        raise AssertionError(f"not refused: {text}")


def arrays_of(stored):
    return {name: np.array(t["data"], t["dtype"]).reshape(t["dims"]) for name, t in stored.items()}


def echo():
    """The model's output NAME_out is its input NAME."""
    arrays = {
        "float32": np.array([[0.1, np.nan], [np.inf, -np.inf]], np.float32),
        "float64": np.array([[0.1, 1e300], [-1e17, 5e-324]]),
        "int64": np.array([[2**63 - 1, -(2**63)], [2**53 + 1, 0]]),
        "int8": np.array([[-128, 127], [0, 1]], np.int8),
        "bool": np.array([[True, False], [False, False]]),
    }

    def check(result):
        for name, array in arrays.items():
            np.testing.assert_array_equal(result.as_numpy(f"{name}_out"), array, strict=True)

    for protocol, client in clients():
        as_json = {"as_json": True} if protocol is grpc else {}
        assert client.is_server_live() and client.is_server_ready() and client.is_model_ready(model, "1")
        assert not client.is_model_ready("other") and not client.is_model_ready(model, "2")
        assert "binary_tensor_data" in client.get_server_metadata(**as_json)["extensions"]
        first = client.get_model_metadata(model, **as_json)["inputs"][0]
        assert (first["name"], first["datatype"], list(map(int, first["shape"]))) == ("float32", "FP32", [-1, 2])
        config = client.get_model_config(model, **as_json)
        last = config.get("config", config)["output"][2]
        assert (last["data_type"], list(map(int, last["dims"]))) == ("TYPE_INT64", [-1, 2])
        index = client.get_model_repository_index(**as_json)
        assert (index["models"] if as_json else index) == [{"name": model, "version": "1", "state": "READY"}]

        inputs = tensors(protocol, arrays)
        check(client.infer(model, inputs))
        for algorithm in ("gzip", "deflate"):
            option = "compression_algorithm" if protocol is grpc else "request_compression_algorithm"
            check(client.infer(model, inputs, **{option: algorithm}))
        some = client.infer(model, inputs, outputs=[protocol.InferRequestedOutput("int8_out")], request_id="é")
        assert some.as_numpy("bool_out") is None and some.get_response(**as_json)["id"] == "é"
        large = {name: np.tile(array, (15_000, 1)) for name, array in arrays.items()}
        np.testing.assert_array_equal(client.infer(model, tensors(protocol, large)).as_numpy("int64_out"), large["int64"])

        huge = tensors(protocol, {**arrays, "float32": np.zeros((3_000_000, 2), np.float32)})
        refused(lambda: client.infer(model, huge), 413, "RESOURCE_EXHAUSTED", "16777216 bytes")
        refused(lambda: client.infer(model, huge, **{option: "gzip"}), 413, "RESOURCE_EXHAUSTED", "16777216 bytes")
        refused(lambda: client.infer("other", inputs), 404, "NOT_FOUND", "no model 'other'")
        refused(lambda: client.infer(model, inputs[1:]), 400, "INVALID_ARGUMENT", 'lacks the input "float32"')
        refused(lambda: client.load_model(model), 403, "PERMISSION_DENIED", "token")
        refused(lambda: client.get_trace_settings(), 404, "UNIMPLEMENTED", "there is no")
        shared = protocol.InferInput("float32", [2, 2], "FP32").set_shared_memory("region", 16)
        refused(lambda: client.infer(model, [shared, *inputs[1:]]), 400, "INVALID_ARGUMENT", "shared memory")
        check(client.infer(model, inputs))

    (_, by_http), (_, by_grpc) = clients()
    as_text = [http.InferRequestedOutput(f"{name}_out", binary_data=False) for name in arrays]
    check(by_http.infer(model, tensors(http, arrays, binary_data=False), outputs=as_text))
    for call in [by_http.async_infer(model, tensors(http, arrays)) for _ in range(3)]:
        check(call.get_result())

    request = service_pb2.ModelInferRequest(model_name=model)
    for (name, array), field in zip(arrays.items(), ["fp32", "fp64", "int64", "int", "bool"]):
        tensor = request.inputs.add(name=name, datatype=np_to_triton_dtype(array.dtype), shape=array.shape)
        getattr(tensor.contents, f"{field}_contents").extend(array.flatten().tolist())
    check(grpc.InferResult(by_grpc._client_stub.ModelInfer(request)))


def window():
    """The runs are consecutive ticks of a model with one window, and have PyTorch's answers."""
    runs = [(arrays_of(run["inputs"]), arrays_of(run["outputs"])) for run in json.loads(Path(given["case"]).read_text())["runs"]]
    [(name, first)] = runs[0][0].items()
    rows = [first[:, i] for i in range(first.shape[1])] + [inputs[name][:, -1] for inputs, _ in runs[1:]]

    def check(results):
        assert len(results) == len(rows)
        for result, (_, outputs) in zip(results[-len(runs) :], runs):
            for output, array in outputs.items():
                np.testing.assert_allclose(result.as_numpy(output), array, atol=3e-5, rtol=3e-5)
                assert np.isnan(results[0].as_numpy(output)).all()

    def step(protocol, i, sequence):
        ends = {"sequence_start": i == 0, "sequence_end": i == len(rows) - 1}
        return {"model_name": model, "inputs": tensors(protocol, {name: rows[i]}), "sequence_id": sequence, **ends}

    for protocol, client in clients():
        # The two long ids are one number to a double.
        ids = [2**62, 2**62 + 1, "BTC-USD"]
        results = [[client.infer(**step(protocol, i, id)) for id in ids] for i in range(len(rows))]
        for of_one in zip(*results):
            check(of_one)
        refused(lambda: client.infer(**step(protocol, 1, ids[0])), 400, "INVALID_ARGUMENT", "not open")
        for output, array in runs[0][1].items():
            whole = client.infer(model, tensors(protocol, runs[0][0]))
            np.testing.assert_allclose(whole.as_numpy(output), array, atol=3e-5, rtol=3e-5)

    answers = queue.SimpleQueue()
    client.start_stream(lambda result, error: answers.put(error or result))
    client.async_stream_infer(**step(grpc, 1, 7))
    for i in range(len(rows)):
        client.async_stream_infer(**step(grpc, i, 7))
    client.stop_stream()
    assert "not open" in answers.get().message()
    results = [answers.get(timeout=60) for _ in rows]
    check(results)
    statuses = [result.get_response().parameters["sequence_status"].string_param for result in results]
    assert all(result.get_response().parameters["triton_final_response"].bool_param for result in results)
    assert statuses == ["warming"] * (len(rows) - len(runs)) + ["ready"] * len(runs)


def failure_of(call):
    try:
        call()
    except grpcio.RpcError as error:
        return error.code().name
    raise AssertionError("not refused")


def extensions():
    """The model doubles x. This stops the server."""
    (_, by_http), (_, by_grpc) = clients()
    x = np.arange(6, dtype=np.float32).reshape(3, 2)
    raw = by_http._post(f"v2/models/{model}/infer", x.tobytes(), {"Inference-Header-Content-Length": "0"}, None)
    result = http.InferResult(raw, False)
    np.testing.assert_array_equal(result.as_numpy("y"), 2 * x, strict=True)
    assert result.get_output("y")["parameters"] == {"binary_data_size": x.nbytes}

    inputs = tensors(grpc, {"x": x})
    # The client writes these in different units, and the last is too long for one of Node's timers.
    for seconds in (59.5, 7200, 1e7):
        np.testing.assert_array_equal(by_grpc.infer(model, inputs, client_timeout=seconds).as_numpy("y"), 2 * x)

    answers = queue.SimpleQueue()
    by_grpc.start_stream(lambda result, error: answers.put(error or result), stream_timeout=600)
    for empty in (True, False):
        by_grpc.async_stream_infer(model, inputs, enable_empty_final_response=empty)
        result = answers.get(timeout=60)
        assert result.get_response().parameters["triton_final_response"].bool_param
        np.testing.assert_array_equal(result.as_numpy("y"), 2 * x)
    by_grpc.stop_stream()
    assert answers.empty()
    [failed] = by_grpc._client_stub.ModelStreamInfer(iter([service_pb2.ModelInferRequest(model_name="other", id="a")]))
    assert "no model" in failed.error_message and failed.infer_response.id == "a"
    assert failed.infer_response.parameters["triton_final_response"].bool_param

    channel = grpcio.insecure_channel(given["grpc"])
    health = HealthStub(channel)
    services = ["", "inference.GRPCInferenceService", "grpc.health.v1.Health"]
    for service in services:
        assert health.Check(HealthCheckRequest(service=service), timeout=60).status == HealthCheckResponse.SERVING
    assert failure_of(lambda: health.Check(HealthCheckRequest(service=model))) == "NOT_FOUND"
    # The package has no List yet. On the wire, its answer is a Struct whose values have the status as null_value.
    listed = Struct.FromString(channel.unary_unary("/grpc.health.v1.Health/List")(b"")).fields
    assert {name: listed[name].null_value for name in listed} == dict.fromkeys(services, HealthCheckResponse.SERVING)

    known, unknown = [health.Watch(HealthCheckRequest(service=service)) for service in ("", "other")]
    assert next(known).status == HealthCheckResponse.SERVING
    assert next(unknown).status == HealthCheckResponse.SERVICE_UNKNOWN
    os.kill(given["pid"], signal.SIGTERM)
    assert next(known).status == HealthCheckResponse.NOT_SERVING
    for watch in (known, unknown):
        assert failure_of(lambda: next(watch)) == "UNAVAILABLE" and watch.details() == "the server is stopping"


def guarded():
    """The server has TLS and a token."""
    import gevent.ssl

    context = lambda *_, **__: gevent.ssl.create_default_context(cafile=given["cert"])
    secure = [
        (http, http.InferenceServerClient(http_address, ssl=True, ssl_context_factory=context)),
        (grpc, grpc.InferenceServerClient(given["grpc"], ssl=True, root_certificates=given["cert"])),
    ]
    credentials = grpcio.ssl_channel_credentials(Path(given["cert"]).read_bytes())
    health = HealthStub(grpcio.secure_channel(given["grpc"], credentials))
    assert health.Check(HealthCheckRequest()).status == HealthCheckResponse.SERVING
    assert next(health.Watch(HealthCheckRequest())).status == HealthCheckResponse.SERVING
    for version, (protocol, client) in enumerate(secure, 2):
        # The HTTP client adds its own headers to these.
        headers = {"authorization": f"Bearer {given['token']}"}
        inputs = tensors(protocol, {"x": np.array([[1, 2]], np.float32)})
        assert client.is_server_ready()
        refused(lambda: client.infer(model, inputs), 401, "UNAUTHENTICATED", "token")
        refused(lambda: client.load_model(model, {"authorization": "Bearer no"}), 401, "UNAUTHENTICATED", "token")
        refused(lambda: client.load_model(model, headers, config="{}"), 400, "INVALID_ARGUMENT", "takes no 'config'")
        client.load_model(model, headers)
        assert client.infer(model, inputs, str(version), headers=headers).as_numpy("y").tolist() == [[2, 4]]


globals()[sys.argv[1]]()
print("passed")
