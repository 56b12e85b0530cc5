"""PyTorch on the GPU, from pinned host memory to pinned host memory, with its default precision."""

import multiprocessing
from collections.abc import Callable
from multiprocessing.connection import Connection
from time import monotonic

import torch
from cases import CASES, Tensors
from networks import network_of
from torch import nn

from timing import as_batch, random_series, times_of

BATCHES = (1, 32, 256)
WARM_UP_RUNS = 3

Run = Callable[[], None]
# For each batch size, the seconds that each call took.
Times = dict[int, list[float]]


def round_trip(network: Callable[..., torch.Tensor], feeds: Tensors) -> Run:
    hosted = [torch.from_numpy(values).pin_memory() for values in feeds.values()]
    inputs = [values.cuda() for values in hosted]
    answer = network(*inputs).cpu().pin_memory()

    def run() -> None:
        for to, values in zip(inputs, hosted, strict=True):
            to.copy_(values, non_blocking=True)
        answer.copy_(network(*inputs), non_blocking=True)

    for _ in range(WARM_UP_RUNS):
        run()
    return run


def as_graph(network: nn.Module, feeds: Tensors) -> Run:
    """The copies are part of the graph."""
    with torch.cuda.stream(torch.cuda.Stream()):
        run = round_trip(network, feeds)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run()
    # The graph holds only addresses, and `run` holds the tensors.
    return lambda _tensors=run: graph.replay()


def compiled(network: nn.Module, feeds: Tensors) -> Run:
    return round_trip(torch.compile(network, mode="reduce-overhead", dynamic=False), feeds)


WAYS = {"CUDA graph": as_graph, "torch.compile": compiled}


@torch.no_grad()
def _serve(name: str, way: str, seconds: float, parent: Connection) -> None:
    case, network = CASES[name], network_of(name).cuda()
    runs = {size: WAYS[way](network, as_batch(case, random_series(case, size), size)) for size in BATCHES}
    torch.cuda.synchronize()
    parent.send("ready")
    parent.recv()
    parent.send({size: times_of(lambda run=run: (run(), torch.cuda.synchronize()), seconds) for size, run in runs.items()})


class Peer:
    """One network, run one way. Compiling takes minutes, so each has a process, and all compile at once."""

    def __init__(self, name: str, way: str, seconds: float) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(name, way, seconds, theirs))
        self._process.start()
        theirs.close()
        self._is_ready = False

    def wait(self, deadline: float) -> None:
        """Ends one that is late, so that it disturbs no timing."""
        try:
            self._is_ready = self._pipe.poll(max(0, deadline - monotonic())) and self._pipe.recv() == "ready"
        except EOFError:
            pass
        if not self._is_ready:
            self.end()

    def times(self) -> Times | None:
        if not self._is_ready:
            return None
        self._pipe.send("time")
        times: Times = self._pipe.recv()
        self._process.join()
        return times

    def end(self) -> None:
        self._process.kill()
        self._process.join()
