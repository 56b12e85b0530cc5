"""Reads the format that src/runtime/bundle.ts defines."""

import json
import os
import platform
import re
import struct
import sys
import zlib
from pathlib import Path
from typing import Any, NamedTuple

MAGIC = b"PTKB"
MODEL_FORMAT = 1
PIPELINE_FORMAT = 2
GPU_FORMAT = 3
ALIGNMENT = 64
HEADER = struct.Struct("<4sIII")
CHECKED_FROM = 12

_ARCHITECTURE = {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
HOST_PLATFORM = f"{sys.platform}-{_ARCHITECTURE}"

Json = dict[str, Any]


class PretickError(Exception):
    """A fault in a file, an option or an input. The message names the cause."""


class Artifact(NamedTuple):
    manifest: Json
    code: memoryview
    weights: memoryview


def _host_features() -> list[str]:
    if HOST_PLATFORM == "darwin-arm64":
        return ["asimd", "asimddp"]
    info = Path("/proc/cpuinfo")
    found = re.search(r"^(?:flags|Features)\s*: (.*)$", info.read_text() if info.exists() else "", re.MULTILINE)
    return found[1].split() if found else []


def _obstacle_to(target: Json, features: list[str]) -> str | None:
    if target["platform"] != HOST_PLATFORM:
        return f"is for {target['platform']}, not {HOST_PLATFORM}"
    lacked = [feature for feature in target["needs"] if feature not in features]
    return f"needs a CPU with {', '.join(lacked)}" if lacked else None


def is_for_gpu(manifest: Json) -> bool:
    return bool(manifest["machine"]["instructionSet"] == "cuda")


def _choose(targets: list[Json], wanted: str | None) -> Json:
    if wanted is None:
        # Neither a GPU nor a CPU stands in for the other unasked.
        targets = [target for target in targets if not is_for_gpu(target["manifest"])] or targets
    features, reasons = _host_features(), []
    for target in targets:
        name = target["manifest"]["machine"]["instructionSet"]
        obstacle = _obstacle_to(target, features) if wanted in (None, name) else f"is not {wanted}"
        if obstacle is None:
            return target
        reasons.append(f"its {name} code {obstacle}")
    raise PretickError(f"this machine cannot run this bundle: {'; '.join(reasons)}. Build it with another --target")


def bytes_of(source: str | os.PathLike[str] | bytes, what: str = "bundle") -> bytes:
    try:
        return source if isinstance(source, bytes) else Path(source).read_bytes()
    except OSError as error:
        raise PretickError(f"cannot read the {what}: {error}") from error


def _open(source: str | os.PathLike[str] | bytes) -> tuple[Json, memoryview]:
    """A bundle's index, and the bytes to which its spans refer."""
    data = bytes_of(source)
    if not data.startswith(MAGIC):
        raise PretickError("this is not a bundle: make one with `pretick build`")
    damaged = PretickError("this bundle is damaged or cut short")
    if len(data) < HEADER.size:
        raise damaged
    _, version, checksum, index_length = HEADER.unpack_from(data)
    if version > GPU_FORMAT:
        raise PretickError(
            f"this bundle has format {version}, and this Pretick reads up to format {GPU_FORMAT}: upgrade it"
        )
    view = memoryview(data)
    if checksum != zlib.crc32(view[CHECKED_FROM:]):
        raise damaged
    end = HEADER.size + index_length
    index: Json = json.loads(data[HEADER.size : end])
    has_gpu = any(is_for_gpu(target["manifest"]) for target in index["targets"])
    if version != (PIPELINE_FORMAT if "pipeline" in index else GPU_FORMAT if has_gpu else MODEL_FORMAT):
        raise damaged
    return index, view[end + -end % ALIGNMENT :]


def _best(targets: list[Json], blobs: memoryview, instruction_set: str | None) -> Artifact:
    target = _choose(targets, instruction_set)
    code, weights = (blobs[offset : offset + length] for offset, length in (target["code"], target["weights"]))
    return Artifact(target["manifest"], code, weights)


def read_bundle(source: str | os.PathLike[str] | bytes, instruction_set: str | None) -> Artifact:
    """The best build of a model that this machine can run."""
    index, blobs = _open(source)
    if "pipeline" in index:
        raise PretickError("this bundle holds a pipeline: open it with load_pipeline()")
    return _best(index["targets"], blobs, instruction_set)


def read_pipeline_bundle(
    source: str | os.PathLike[str] | bytes, instruction_set: str | None
) -> tuple[Artifact, Artifact | None, Json | None]:
    """The same for a pipeline, with its model and where the score lies in that model's outputs."""
    index, blobs = _open(source)
    if "pipeline" not in index:
        raise PretickError("this bundle holds only a model: open it with load(), or build the pipeline's file")
    code = _best(index["pipeline"]["targets"], blobs, instruction_set)
    model = _best(index["targets"], blobs, instruction_set) if index["targets"] else None
    return code, model, index["pipeline"].get("score")
