"""Run steps as CUDA graphs: one set for each shape, with a graph between each two exchanges."""

from collections.abc import Callable, Hashable

import torch
from torch import Tensor

from seqrec_model.training.distributed import Exchange, Exchanging, finish


class Graphs:
    def __init__(self) -> None:
        self.pool = torch.cuda.graph_pool_handle()
        self.held: dict[Hashable, tuple[Tensor, list[Exchange]]] = {}

    def run(
        self, shape: Hashable, step: Callable[[Tensor], Exchanging[None]], spans: Tensor
    ) -> None:
        """All else that `step` reads must stay where it is in memory."""
        if shape in self.held:
            given, pieces = self.held[shape]
            given.copy_(spans)
            for piece in pieces:
                piece()
            return
        finish(step(spans))  # this compiles and fills caches; capturing then runs nothing
        given, pieces = self.held[shape] = spans.clone(), []
        work = step(given)
        while True:
            graph = torch.cuda.CUDAGraph()
            # In that mode, NCCL's watchdog and the reader may go on using CUDA from their threads.
            with torch.cuda.graph(graph, self.pool, capture_error_mode="thread_local"):
                exchange = next(work, None)
            pieces.append(graph.replay)
            if exchange is None:
                return
            pieces.append(exchange)
