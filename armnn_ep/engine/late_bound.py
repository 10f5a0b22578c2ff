"""A partition with constants that ONNX Runtime shows only as inputs of a run."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from armnn_ep.engine.partition import Partition
from armnn_ep.engine.session_state import SessionState
from armnn_ep.ir.errors import InvalidInput
from armnn_ep.ir.graph import Array, Graph, Value
from armnn_ep.runtime.native import ffi
from armnn_ep.runtime.replay.host_tensors import shape_of
from armnn_ep.runtime.workers.threads import Lock


class LateBoundPartition(Partition):
    """The constants follow the graph's inputs. The first run keeps them, and later ones skip them."""

    def __init__(self, graph: Graph, state: SessionState, constants: Sequence[Value]) -> None:
        super().__init__(graph, state)
        self._awaited, self._arrival = constants, Lock()

    def start(self) -> None:
        """Nothing can be compiled before the first run."""

    def prepare_for(self, arrays: Sequence[Array]) -> Callable[[], list[Array]]:
        raise InvalidInput("only a run shows the weights that add_initializer gives")

    def route(self, stream: Any, inputs: Any, size_class: int) -> int:
        with self._arrival:
            for position, value in enumerate(self._awaited, len(self.graph.inputs)):
                self._keep(value, inputs[position])
            self._awaited = ()
        return super().route(stream, inputs, size_class)

    def _keep(self, value: Value, tensor: Any) -> None:
        assert value.dtype is not None
        # Shapes were inferred, and nodes claimed, for the model's own.
        if (shape_of(tensor), tensor.element_bytes) != (value.shape, value.dtype.itemsize):
            raise InvalidInput(
                f"the value that add_initializer gives {value.name!r} must have the model's "
                f"type and shape, {value.type_name} {value.shape}"
            )
        data = ffi.buffer(tensor.data, value.stored_bytes) if value.stored_bytes else b""
        self.state.keep_constant(value, value.content_of(np.frombuffer(data, np.uint8)))
