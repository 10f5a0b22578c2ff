"""The provider behind `onnx.backend`'s interface, for ONNX's own test runner among others."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import onnx.backend.base

from armnn_ep.tools.capabilities import Capabilities, capabilities_of, devices
from armnn_ep.tools.sessions import Observed, open_observed, run


class Prepared(onnx.backend.base.BackendRep):
    def __init__(self, observed: Observed) -> None:
        self._session = observed.session
        self.capabilities: Capabilities = capabilities_of(observed)

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        if not isinstance(inputs, Mapping):
            arrays = [inputs] if isinstance(inputs, np.ndarray) else inputs
            inputs = dict(
                zip((each.name for each in self._session.get_inputs()), arrays, strict=False)
            )
        feeds = {
            name: np.asarray(data) if isinstance(data, np.generic) else data
            for name, data in inputs.items()
        }
        names = [output.name for output in self._session.get_outputs()]
        return onnx.backend.base.namedtupledict("Outputs", names)(*run(self._session, feeds))


class Backend(onnx.backend.base.Backend):
    """ONNX has no name for an OpenCL device. "CPU" stands for host arrays in and out."""

    @classmethod
    def prepare(
        cls,
        model: onnx.ModelProto,
        device: str = "CPU",
        options: Mapping[str, object] | None = None,
        **_: Any,
    ) -> Prepared:
        return Prepared(open_observed(model, options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **settings: Any,
    ) -> tuple[Any, ...]:
        feeds = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        typed = [
            onnx.helper.make_tensor_value_info(
                n, onnx.helper.np_dtype_to_tensor_dtype(a.dtype), a.shape
            )
            for n, a in feeds.items()
        ]
        graph = onnx.helper.make_graph(
            [node], "node", typed, [onnx.ValueInfoProto(name=name) for name in node.output if name]
        )
        opsets = [onnx.helper.make_opsetid("", settings.pop("opset_version", 23))]
        return cls.prepare(
            onnx.helper.make_model_gen_version(graph, opset_imports=opsets), device, **settings
        ).run(feeds)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU" and any(
            found.problem is None for found in devices()
        )
