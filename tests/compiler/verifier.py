"""What must hold of the IR after every pass. The suite checks it in each compilation."""

from functools import singledispatch

from armnn_ep.compiler.backend.generate_kernels import KernelGraph
from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.fused_graph import FusedGraph
from armnn_ep.ir.graphs.nest_graph import NestGraph, loaded
from armnn_ep.ir.graphs.tensor_graph import TensorGraph
from armnn_ep.ir.plans.plan import Number, Op, Plan
from armnn_ep.ir.scalars import BOOL, Branch, Call, Read, Select, find, walk
from armnn_ep.ir.tensors import Computed, Constant, Input


def _verify_types(*expressions):
    for value in walk(*expressions):
        match value:
            case Read():
                assert len(value.index) == value.tensor.rank, "an index has the wrong rank"
                assert value.dtype == value.tensor.dtype, "a read has the wrong type"
            case Call():
                assert len({each.dtype for each in value.arguments}) == 1, "operands' types differ"
            case Select() | Branch():
                assert value.then.dtype == value.otherwise.dtype == value.dtype, "sides differ"
                assert isinstance(value, Branch) or value.condition.dtype == BOOL


@singledispatch
def verify(ir, target):
    raise AssertionError(f"no rules for {type(ir)}")


@verify.register
def _(graph: TensorGraph, target):
    for tensor in graph.tensors:
        _verify_types(*tensor.expressions)
        assert all(source.serial < tensor.serial for source in tensor.sources), "out of order"
        assert not isinstance(tensor, Input) or tensor in graph.inputs, "an unknown input"
        if isinstance(tensor, Computed):
            assert tensor.value.loops <= sizes.loops_in(*tensor.axes), "a loop is unbound"


@verify.register
def _(fused: FusedGraph, target):
    stored = set(fused.graph.inputs)
    for fusion in fused.fusions:
        _verify_types(*fusion.expressions)
        stored |= {fusion.root} if fusion.phase else set()
        for read in find(Read, *fusion.expressions):
            is_there = isinstance(read.tensor, Constant) or fused.owner(read.tensor) in stored
            assert is_there or 0 in read.tensor.shape, f"{read.tensor.node} is read but not stored"
        stored |= {fused.owner(fusion.root), fusion.min_max}


@verify.register
def _(nests: NestGraph, target):
    written = {nests.buffers.of[tensor] for tensor in nests.buffers.graph.inputs}
    for task in (task for bundle in nests.bundles for task in bundle):
        _verify_types(*task.nest.expressions)
        assert not find(Read, *task.nest.expressions), "a tensor is read, not a buffer"
        written |= {task.nest.store.buffer, task.nest.store.min_max}
        for buffer in loaded(*task.nest.expressions):
            assert buffer.weight or buffer in written or buffer.count == 0, "a load before a store"


@verify.register
def _(kernels: KernelGraph, target):
    for kernel in kernels.kernels:
        assert kernel.nodes, f"{kernel.name} belongs to no node"
        assert kernel.group_size <= target.device.max_work_group, f"{kernel.name}'s group is large"
        names = [each.name for each in kernel.all_declarations]
        assert len(set(names)) == len(names), f"{kernel.name} repeats a parameter's name"


@verify.register
def _(plan: Plan, target):
    for register, (op, a, b) in enumerate(plan.program):
        has_two = op > Op.ELEMENT and not Op.NEGATIVE <= op <= Op.SQRT
        assert op <= Op.ELEMENT or max(a, b if has_two else 0) < register, "a register is unset"
    for launch in plan.launches:
        numbers = [each.register for each in launch.arguments if isinstance(each, Number)]
        assert max(launch.groups, *numbers, 0) < len(plan.program)
        size = sum(getattr(each, "bytes", 8) for each in launch.arguments)
        assert size <= target.device.max_argument_bytes, f"{launch.name} takes too many arguments"
