"""The schedule for writes that depend on each other or collide: one scalar work-item an index."""

from armnn_ep.ir.scalars import Substitution
from armnn_ep.kernels import syntax
from armnn_ep.kernels.elements import CPU_CHUNK, work_items
from armnn_ep.kernels.jobs import Steps
from armnn_ep.kernels.signature import Kernel
from armnn_ep.kernels.targets import Target
from armnn_ep.kernels.writer import Writer, moved


def generate(job: Steps, target: Target) -> Kernel:
    writer = Writer()
    chunk = CPU_CHUNK // 16 if job.keeps_largest else 1
    with work_items(writer, job.space.count, target, chunk) as (item, groups):
        index = job.space.at(item)
        count = writer.value((Substitution(job.space.loops, index)(job.count),))
        # A conditional block, which nothing is hoisted out of: what a step reads may have changed.
        with writer.block(f"for (int turn = 0; turn < {count}; ++turn)"):
            writer.bind(job.step, "turn")
            stores = [moved(store, job.space.loops, index) for store in job.stores]
            # Everything is read before anything is written.
            parts = [(writer.size(store.offset), writer.value((store.value,))) for store in stores]
            buffer = job.store.buffer
            pointer = writer.signature.name(buffer, writes=True)
            for offset, value in parts:
                if job.keeps_largest:
                    writer.line(f"atomic_max({pointer} + {offset}, {value});")
                else:
                    writer.line(syntax.store(pointer, offset, value, buffer.dtype, 1, True))
    return writer.signature.finish("steps", str(writer.top), groups, target.group)
