"""Loop nests to kernels. Equal work, as in the layers of a network, is generated once."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from armnn_ep import kernels
from armnn_ep.compiler.loops.fingerprint import Fingerprint
from armnn_ep.ir.graphs.nest_graph import Buffers, NestGraph, Task
from armnn_ep.ir.graphs.nests import Buffer
from armnn_ep.ir.plans.plan import ErrorWord
from armnn_ep.ir.printer import Printer
from armnn_ep.kernels import half_range, min_max
from armnn_ep.kernels.kernel import Kernel, RangeNumber
from armnn_ep.kernels.target import Target

MAX_FILLED = 64  # With their offsets, these buffers fill the 1,024 bytes that any kernel can take.


@dataclass(frozen=True)
class KernelGraph:
    buffers: Buffers
    kernels: tuple[Kernel, ...]  # in the order in which they run

    def lines(self, printer: Printer) -> Iterator[str]:
        used = [buffer for kernel in self.kernels for buffer in kernel.buffers]
        yield from self.buffers.declarations(printer, used)
        for kernel in self.kernels:
            yield ""
            yield f"# {', '.join(kernel.nodes)}"
            yield f"{kernel.name}({', '.join(map(printer.name, kernel.buffers))})"
            yield f"  {printer.size(kernel.groups)} work-groups of {kernel.group_size}"
            if ErrorWord() in kernel.parameters:
                yield "  reports in the error word"
            if kernel.choice:
                yield f"  schedule {kernel.choice.schedule.name}"
            for condition in kernel.guards:
                yield f"  guard {printer.size(condition)}"


def generate_kernels(nests: NestGraph, target: Target) -> KernelGraph:
    generator = _Generator(target)
    found = [*_zero_fills(nests), *(k for b in nests.bundles for k in generator.kernels_of(b))]
    if tested := [k for k in found for p in k.parameters if isinstance(p, RangeNumber)]:
        audit = half_range.audit(len(tested), target.group_size)
        found.append(replace(audit, nodes=tested[-1].nodes))
    return KernelGraph(nests.buffers, tuple(found))


class _Generator:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._made: dict[Hashable, tuple[list[Kernel], Fingerprint]] = {}

    def kernels_of(self, bundle: Sequence[Task]) -> list[Kernel]:
        prints = [Fingerprint(task.nest) for task in bundle]
        if (key := (prints[0].key, len(bundle))) not in self._made:
            self._made[key] = kernels.generate(bundle[0].nest, self._target, len(bundle)), prints[0]
        made, original = self._made[key]
        arguments = len(bundle) * max(len(kernel.declarations) for kernel in made)
        if len(bundle) > 1 and 8 * arguments > self._target.device.max_argument_bytes:
            return self.kernels_of(bundle[:-1]) + self.kernels_of(bundle[-1:])
        nodes = tuple(node for task in bundle for node in task.nodes)
        copies = zip(*(each.adopt(made, original) for each in prints), strict=True)
        return [first.sharing_launch(rest, nodes, bundle[0].repeat) for first, *rest in copies]


def _zero_fills(nests: NestGraph) -> Iterator[Kernel]:
    """Kernels gather a min/max with `atomic_max`, so it must be zero before they start."""
    stores = [task.nest.store for bundle in nests.bundles for task in bundle]
    buffers: list[Buffer] = [store.min_max for store in stores if store.min_max]
    nodes = {buffer: tensor.node for tensor, buffer in nests.buffers.of.items()}
    for start in range(0, len(buffers), MAX_FILLED):
        some = buffers[start : start + MAX_FILLED]
        yield replace(min_max.zero_fill(some), nodes=tuple(nodes[buffer] for buffer in some))
