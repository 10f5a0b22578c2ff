"""Lets small pointwise kernels that follow one another share a launch, if neither needs the other.

A decoder's new key and new value go into their caches so.
"""

import textwrap
from dataclasses import replace

from armnn_ep.compiler.backend.generate_kernels import KernelGraph
from armnn_ep.compiler.backend.updates import optional_copies
from armnn_ep.ir import sizes
from armnn_ep.kernels.kernel import BufferOffset, Declaration, Integer, Kernel
from armnn_ep.kernels.target import Target

_EITHER = """const int second_group = group_id - first_groups;
if (second_group < 0) {{
{}
}} else {{
{}
}}"""


def share_launches(graph: KernelGraph, target: Target) -> KernelGraph:
    if not target.fuses_horizontally:
        return graph
    alone = set(map(id, optional_copies(graph).values()))
    kernels: list[Kernel] = []
    for kernel in graph.kernels:
        is_free = kernels and alone.isdisjoint((id(kernels[-1]), id(kernel)))
        if is_free and _can_share(kernels[-1], kernel, target):
            kernel = _side_by_side(kernels.pop(), kernel)
            alone.add(id(kernel))
        kernels.append(kernel)
    return replace(graph, kernels=tuple(kernels))


def _can_share(first: Kernel, second: Kernel, target: Target) -> bool:
    are_plain = all(
        each.family == "pointwise" and not (each.local_arrays or each.repeat or each.ends_split_k)
        for each in (first, second)
    )
    return (
        are_plain
        and first.name != second.name  # which is built once for many uses
        and sizes.hint(first.groups + second.groups) <= target.device.compute_units
        and 8 * len(first.declarations + second.declarations) < target.device.max_argument_bytes
        and first.written.isdisjoint(second.buffers)
        and second.written.isdisjoint(first.buffers)
    )


def _side_by_side(first: Kernel, second: Kernel) -> Kernel:
    """The second's groups come last, and find its parameters under their own names."""
    theirs = [each._replace(name=f"second_{each.name}") for each in second.declarations]
    start = Integer(sizes.opaque(first.groups), 4)
    lines = [
        "const int group_id = second_group;",
        f"const uint item_id = (uint)group_id * {second.group_size} + get_local_id(0);",
        *(
            f"{each.type.removesuffix('restrict')} {each.name} = second_{each.name};"
            for each in second.declarations
            if not isinstance(each.parameter, BufferOffset)
        ),
        second.body,
    ]
    sides = (textwrap.indent(text, "  ") for text in (first.body, "\n".join(lines)))
    return replace(
        first,
        body=_EITHER.format(*sides),
        preludes=tuple(dict.fromkeys(first.preludes + second.preludes)),
        declarations=(*first.declarations, *theirs, Declaration(start, "int", "first_groups")),
        groups=first.groups + second.groups,
        guards=first.guards + second.guards,
        choice=None,
        operations=first.operations + second.operations,
        nodes=tuple(dict.fromkeys(first.nodes + second.nodes)),
    )
