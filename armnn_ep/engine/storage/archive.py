"""A compiled partition as bytes, for EPContext models. docs/memory-and-caching.md has the format.

The graph is the lasting part, which every later release must open. Plans and binaries only save
time, and are used only by the same code on the same device with the same settings.
"""

import hashlib
import io
import json
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from armnn_ep.autotune.fallbacks import report_fallback
from armnn_ep.engine.kernel_library import listing_name, listing_of
from armnn_ep.engine.partition import Partition
from armnn_ep.engine.session_state import SessionState
from armnn_ep.engine.storage import plan_codec
from armnn_ep.ir.errors import ArmNNError, KernelRefused
from armnn_ep.ir.graph import Array, Graph, Node, Value
from armnn_ep.ir.plans.plan import Weight
from armnn_ep.runtime.memory.weights import pack
from armnn_ep.runtime.programs import clcontext
from armnn_ep.runtime.programs.stores import ProgramStore
from armnn_ep.runtime.release import code_hash, lasting_facts
from armnn_ep.runtime.replay.executable import Executable

FORMAT = 1

KeepConstant: TypeAlias = Callable[[Value, Array], None]


def save(partition: Partition, executables: Sequence[Executable]) -> bytes:
    data, graph = io.BytesIO(), partition.graph
    with zipfile.ZipFile(data, "w") as archive:

        def keep_array(array: Array) -> str:
            with archive.open(
                name := f"{len(archive.namelist())}.npy", "w", force_zip64=True
            ) as member:
                np.save(member, array, allow_pickle=False)
            return name

        def encode(item: Any) -> Any:
            return plan_codec.encode(item, keep_array)

        def names(values: Sequence[Value | None]) -> list[str]:
            return [value.name if value else "" for value in values]

        values = graph.values
        sources = {value.source for value in values}
        # Weights that the compiler made are stored as they lie on the device.
        made = {
            w: a
            for e in executables
            for w, a in e.weights.items()
            if w.source and w.source not in sources
        }
        manifest = {
            "format": FORMAT,
            "values": [
                {
                    "name": v.name,
                    "type": v.type_name,
                    "dtype": str(v.dtype),
                    "shape": v.shape,
                    "source": v.source,
                    "content": v.load and encode(v.load()),
                }
                for v in values
            ],
            "nodes": [
                {
                    "name": n.name,
                    "op_type": n.op_type,
                    "domain": n.domain,
                    "version": n.version,
                    "inputs": names(n.inputs),
                    "outputs": names(n.outputs),
                    "attributes": {key: encode(value) for key, value in n.attributes.items()},
                }
                for n in graph.nodes
            ],
            "inputs": names(graph.inputs),
            "outputs": names(graph.outputs),
            "made_for": _made_for(partition.state),
            "plans": [encode(e.plan) for e in executables],
            "packed": [
                encode((weight, partition.state.weights.read(a))) for weight, a in made.items()
            ],
        }
        archive.writestr(zipfile.ZipInfo("manifest.json"), json.dumps(manifest))
        binaries = {p.name: p.binary for e in executables for p in e.programs.values()}
        for each in executables:
            listing = listing_name(
                partition.device.programs, each.plan.launches, partition.planner.target
            )
            binaries[listing] = listing_of(each.programs)
        archive.writestr(zipfile.ZipInfo("programs.armnn"), clcontext.encode(binaries))
    return data.getvalue()


def load(data: bytes, state: SessionState) -> Partition:
    with _reading(data) as reader:
        return reader.partition(state)


def load_graph(data: bytes, keep_constant: KeepConstant) -> Graph:
    with _reading(data) as reader:
        return reader.graph(keep_constant)


@contextmanager
def _reading(data: bytes) -> Iterator["_Reader"]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                raise ValueError("a member is compressed")
            yield _Reader(archive)
    except (ArmNNError, MemoryError):
        raise
    except Exception as error:  # Whatever a damaged file makes its readers raise.
        raise ArmNNError(
            f"the compiled model is damaged; compile it again ({type(error).__name__}: {error})"
        ) from None


class _Reader:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._manifest = json.loads(archive.read("manifest.json"))
        if self._manifest["format"] != FORMAT:
            raise ArmNNError(
                f"the compiled model has format {self._manifest['format']!r}, and this "
                f"release reads {FORMAT}; upgrade armnn_ep"
            )

    def graph(self, keep_constant: KeepConstant) -> Graph:
        manifest = self._manifest
        values = {entry["name"]: self._value(entry, keep_constant) for entry in manifest["values"]}

        def named(names: Sequence[str]) -> list[Value | None]:
            return [values[name] if name else None for name in names]

        nodes = [
            Node(
                n["name"],
                n["op_type"],
                n["domain"],
                n["version"],
                named(n["inputs"]),
                named(n["outputs"]),
                {key: self._decode(value, list) for key, value in n["attributes"].items()},
            )
            for n in manifest["nodes"]
        ]
        return Graph(
            nodes, *([values[n] for n in manifest[side]] for side in ("inputs", "outputs"))
        )

    def partition(self, state: SessionState) -> Partition:
        manifest, weights = self._manifest, state.weights
        partition = Partition(self.graph(state.keep_constant), state)
        sources = {value.name: value.source for value in partition.graph.values}
        same_sources = sources == {entry["name"]: entry["source"] for entry in manifest["values"]}
        if same_sources and manifest["made_for"] == _made_for(state):
            packed: dict[Weight, Array] = dict(self._decode(manifest["packed"], tuple))
            stores = [ProgramStore(clcontext.decode(self._archive.read("programs.armnn")))]
            plans, planner = self._decode(manifest["plans"], tuple), partition.planner

            def content(w: Weight) -> Array:
                return packed[w] if w in packed else pack(w, weights.content(w.source))

            def load_plans() -> None:
                for plan in plans:
                    try:
                        loaded = state.load_packed(plan, content, planner.target, stores)
                        planner.executables.append(loaded)
                    except KernelRefused as refusal:
                        report_fallback("a stored Plan is compiled anew", refusal)

            if plans:
                partition.once_device_is_open(load_plans)
        return partition

    def _value(self, entry: dict[str, Any], keep_constant: KeepConstant) -> Value:
        shape = None if entry["shape"] is None else tuple(entry["shape"])
        value = Value(entry["name"], entry["type"], np.dtype(entry["dtype"]), shape)
        if entry["content"]:
            keep_constant(value, self._decode(entry["content"], list))
        return value

    def _decode(self, item: Any, sequence: type) -> Any:
        def find_array(name: str) -> Array:
            array: Array = np.load(io.BytesIO(self._archive.read(name)), allow_pickle=False)
            return array

        return plan_codec.decode(item, find_array, sequence)


def _made_for(state: SessionState) -> str:
    target, settings = state.target, state.target.settings
    device = lasting_facts(target.device)
    choices = settings.half, settings.fast_math, settings.debug
    # A CPU's name does not tell which instructions it has.
    facts = code_hash(), device, target.name, target.int8_operands, choices
    return hashlib.sha256(repr(facts).encode()).hexdigest()
