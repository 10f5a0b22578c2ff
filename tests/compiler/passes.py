"""Runs the compiler alone, for a device that need not be present. Nothing is built."""

from types import SimpleNamespace

from armnn_ep.compiler import compile_plan
from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.plans.example import Sample
from armnn_ep.ir.plans.settings import Settings
from armnn_ep.ir.printer import text_of
from armnn_ep.kernels.templates import program_source
from armnn_ep.plugin.observer import Observer
from armnn_ep.targets.generic import Generic
from armnn_ep.tools.sessions import open_observed

GPU = DeviceInfo(
    index=0, name="Plain", kind="gpu", vendor="", vendor_id=0, platform="", driver="",
    compute_units=8, max_work_group=256, local_memory=32768, dedicated_local_memory=True,
    global_memory=2**32, max_buffer=2**30, max_argument_bytes=1024, vector_width=1,
    unified_memory=False, float64=False, exact_division=True, extensions=(),
)  # fmt: skip


def partition_of(proto):
    observed = open_observed(proto, seen=Observer(compile=False), optimise=False)
    (partition,) = observed.provider.partitions
    return partition


def compiled(proto, feeds, target=None, **settings):
    """Has the `plan`, its `source`, and by each pass's name its result in `ir` and in `text`."""
    partition, ir, text = partition_of(proto), {}, {}

    def trace(name, result):
        ir[name], text[name] = result, text_of(result)
        assert {each: text_of(ir[each]) for each in ir} == text, f"{name} changed an earlier result"

    samples = [Sample(feeds[value.name].shape) for value in partition.graph.inputs]
    target = target or Generic(GPU, Settings(**settings))
    plan, _ = compile_plan(partition.graph, samples, target, trace)
    return SimpleNamespace(plan=plan, source=program_source(plan.launches), ir=ir, text=text)
