"""What the compiler made of a model, from its manifest."""

import copy
from typing import Any

from ._bundle import Json


class Explanation(dict[str, Any]):
    """The fields of Node's `explain()`. It prints as a summary."""

    def __repr__(self) -> str:
        flops, stream = self["flops"], self.get("stream")
        lines = {
            "parameters": f"{self['parameters']:,}",
            "operations": f"{flops['original']:,} as written, {flops['compiled']:,} as compiled",
            "kernels": f"{len(self['kernels']):,}, for {self['machine']['instructionSet']}",
            "weights": f"{self['weightBytes']:,} bytes, which fit in {self['weightsFitIn']}",
        }
        notes = []
        if stream:
            for phase in ("tick", "prepare"):
                work = [kernel["flops"] for kernel in stream["kernels"] if kernel["phase"] == phase]
                lines[phase] = f"{round(sum(work)):,} operations in {len(work):,} kernels"
            for key, fate in (("onTick", "keeps work on the tick"), ("recomputed", "is recomputed for each tick")):
                notes += [f"{note['layer']} {fate}: {note['reason']}" for note in stream[key]]
        return "\n".join([*(f"{name:<12}{text}" for name, text in lines.items()), *notes])


def explain_manifest(stored: Json) -> Explanation:
    manifest = copy.deepcopy(stored)
    machine, report, stream = manifest["machine"], manifest["report"], manifest.get("stream")
    level = next((name for name in ("l1", "l2", "l3") if report["weightBytes"] <= machine["caches"][name]), "memory")
    explanation = Explanation(
        report, machine=machine, threads=manifest["threads"], sessionBytes=manifest["memoryBytes"], weightsFitIn=level
    )
    if stream:
        roles = {port["name"]: port["role"] for port in stream["inputs"]}
        explanation["stream"] = {**stream["report"], "streamBytes": stream["memoryBytes"], "roles": roles}
    return explanation
