"""The other execution providers that are installed, as rivals in a benchmark."""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import onnxruntime

from armnn_ep.ir.errors import InvalidInput
from armnn_ep.plugin.provider import EP_NAME
from armnn_ep.tools.sessions import CPU, Model, open_on, run
from armnn_ep.verify.comparison import OutputCheck

_PLUGINS = "onnxruntime_ep_"  # how ONNX Runtime's guide for plugins names their modules
_NO_RIVALS = CPU, "AzureExecutionProvider", EP_NAME, "ArmNNDeviceExecutionProvider"
Verdicts: TypeAlias = Callable[[Sequence[Any]], Iterable[OutputCheck]]  # of one run's outputs


@dataclass(frozen=True)
class Peer:
    name: str
    remark: str  # what its time does not show, or why it has none
    session: Any = None


def installed_peers(model: Model, inputs: Mapping[str, Any], judge: Verdicts) -> Iterator[Peer]:
    """Each has its default options."""
    for module in sorted({each.name for each in pkgutil.iter_modules()}):
        if module.startswith(_PLUGINS) and (problem := _register(module)):
            yield Peer(module, problem)
    for name in onnxruntime.get_available_providers():
        if name not in _NO_RIVALS:
            try:
                yield _tried(name, model, inputs, judge)
            except InvalidInput as error:
                yield Peer(name, f"failed: {error}")


@functools.cache
def _register(module: str) -> str | None:
    """Returns the problem, if there is one."""
    try:
        plugin = importlib.import_module(module)
        if (name := plugin.get_ep_name()) not in onnxruntime.get_available_providers():
            onnxruntime.register_execution_provider_library(module, plugin.get_library_path())
    except Exception as error:  # It is another's code.
        return f"does not load: {error}"
    return None if name in onnxruntime.get_available_providers() else "finds no device"


def _tried(name: str, model: Model, inputs: Mapping[str, Any], judge: Verdicts) -> Peer:
    session = open_on(model, name)
    groups = session.get_provider_graph_assignment_info()
    nodes = sum(len(group.get_nodes()) for group in groups)
    taken = sum(len(group.get_nodes()) for group in groups if group.ep_name == name)
    # For a .ort file it records no groups.
    if name not in session.get_providers() or (groups and not taken):
        return Peer(name, "takes none of the nodes")
    remarks = [f"takes {taken} of {nodes} nodes"] if taken < nodes else []
    if failed := [each for each in judge(run(session, inputs)) if not each.passed]:
        worst = max(each.error or 0 for each in failed)
        amount = f" by {worst:.2g} of their scale" if worst else ""
        remarks.append(f"gives outputs that differ from the CPU provider's{amount}")
    return Peer(name, ", and ".join(remarks), session)
