"""The family for writes that depend on each other or collide: one scalar work-item an index."""

from armnn_ep.ir.nests import SerialNest
from armnn_ep.ir.rewriting import Substitution
from armnn_ep.kernels import syntax
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.pointwise import CPU_CHUNK, work_items
from armnn_ep.kernels.target import Target
from armnn_ep.kernels.writer import Writer


def generate(nest: SerialNest, target: Target) -> Kernel:
    writer = Writer()
    chunk = CPU_CHUNK // 16 if nest.keeps_largest else 1
    with work_items(writer, nest.domain.count, target, chunk) as (item, groups):
        index = nest.domain.at(item)
        count = writer.value((Substitution(nest.domain.loops, index)(nest.count),))
        # A conditional block, which nothing is hoisted out of: what a step reads may have changed.
        with writer.block(f"for (int step = 0; step < {count}; ++step)"):
            writer.bind(nest.step, "step")
            stores = [store.at(nest.domain.loops, index) for store in nest.stores]
            # Everything is read before anything is written.
            parts = [(writer.size(store.offset), writer.value((store.value,))) for store in stores]
            buffer = nest.store.buffer
            pointer = writer.signature.name(buffer, writes=True)
            for offset, value in parts:
                if nest.keeps_largest:
                    writer.line(f"atomic_max({pointer} + {offset}, {value});")
                else:
                    writer.line(syntax.store(pointer, offset, value, buffer.dtype, 1, True))
    return writer.signature.finish("serial", str(writer.top), groups, target.group_size)
