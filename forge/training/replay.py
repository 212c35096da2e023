"""Replaying a step's kernels as one CUDA graph, which spares a GPU from waiting for Python to launch each."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from forge.training.batches import map_tensors

# Recording costs several steps, so a short fit is better off without.
STEPS_BEFORE_RECORDING = 30


def _layout(inputs: Any) -> Any:
    return map_tensors(lambda tensor: (tensor.shape, tensor.dtype), inputs)


class Replay:
    """Calls one `function(inputs)` again and again, and once the inputs have kept their shapes for a while, replays it.

    The function must not branch on values, draw random numbers or copy from the CPU. Each replay
    overwrites the results of the one before.
    """

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._layout: Any = None
        self._repeats = 0

    def __call__(self, function: Callable[[Any], Any], inputs: Any) -> Any:
        layout = _layout(inputs)
        self._repeats = self._repeats + 1 if layout == self._layout else 0
        self._layout = layout
        if self._repeats < STEPS_BEFORE_RECORDING:
            return function(inputs)
        with torch.cuda.device(self.device):
            if self._repeats == STEPS_BEFORE_RECORDING:
                self._record(function, inputs)
            map_tensors(Tensor.copy_, self._inputs, inputs)
            self._graph.replay()
        return self._results

    def _record(self, function: Callable[[Any], Any], inputs: Any) -> None:
        self._inputs, self._graph = map_tensors(torch.clone, inputs), torch.cuda.CUDAGraph()
        # Libraries set up their workspaces on first meeting a stream, which they cannot do while it records.
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            function(self._inputs)
        with torch.cuda.graph(self._graph, stream=stream):
            self._results = function(self._inputs)
