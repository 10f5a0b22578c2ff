"""Whether our choice at a TopK, an ArgMax or a NonMaxSuppression is right up to ties."""

from collections.abc import Callable

import numpy as np
import onnx

from armnn_ep.ir.graph import Array
from armnn_ep.tools.check.interpreter import Values
from armnn_ep.verify.comparison import compare


def scores_of(node: onnx.NodeProto) -> str:
    return str(node.input[node.op_type == "NonMaxSuppression"])


def indices_of(node: onnx.NodeProto) -> str:
    return str(node.output[node.op_type == "TopK"])


def follow_choice(
    node: onnx.NodeProto, values: Values, ours: Array, tolerance: float,
    rerun: Callable[[Values], Values],
) -> None:  # fmt: skip
    """Puts our indices in place of the node's own, if their scores are as good within `tolerance`."""
    theirs = values[indices_of(node)]
    if np.array_equal(ours, theirs):
        return
    if node.op_type == "NonMaxSuppression":
        if _could_survive(node, values, ours, tolerance, rerun):
            values[node.output[0]] = ours
        return

    scores = values[scores_of(node)]
    default = -1 if node.op_type == "TopK" else 0
    axis = next((a.i for a in node.attribute if a.name == "axis"), default)
    if ours.shape != theirs.shape or not ((ours >= 0) & (ours < scores.shape[axis])).all():
        return
    chosen, best = (i if i.ndim == scores.ndim else np.expand_dims(i, axis) for i in (ours, theirs))
    distinct = np.diff(np.sort(chosen, axis), axis=axis).all()
    chosen, best = (np.take_along_axis(scores, indices, axis) for indices in (chosen, best))
    if distinct and _tied(node, chosen, best, axis, tolerance):
        values[indices_of(node)] = ours
        if node.op_type == "TopK":
            values[node.output[0]] = chosen


def _tied(node: onnx.NodeProto, chosen: Array, best: Array, axis: int, tolerance: float) -> bool:
    if any(a.name == "sorted" and not a.i for a in node.attribute):
        chosen, best = np.sort(chosen, axis), np.sort(best, axis)
    return compare("", chosen.astype(float), best.astype(float), tolerance).passed


def _could_survive(
    node: onnx.NodeProto, values: Values, ours: Array, tolerance: float,
    rerun: Callable[[Values], Values],
) -> bool:  # fmt: skip
    """Whether NMS can give our boxes.

    A tie also decides which box suppresses which, so this breaks ties our way and runs the node again.
    """
    scores = values[scores_of(node)].astype(np.float32)
    if not ((ours >= 0) & (ours < scores.shape)).all():
        return False
    margin = tolerance * np.abs(scores[tuple(ours.T)]).max(initial=0)
    tipped = scores - margin
    ceilings: dict[tuple[int, int], np.float32] = {}
    for batch, kind, box in ours.tolist():
        score = min(scores[batch, kind, box] + margin, ceilings.get((batch, kind), np.inf))
        if score < tipped[batch, kind, box]:
            return False
        tipped[batch, kind, box] = score
        ceilings[batch, kind] = np.nextafter(np.float32(score), np.float32(-np.inf))
    return np.array_equal(rerun(values | {scores_of(node): tipped})[node.output[0]], ours)
