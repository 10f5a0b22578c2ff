"""Which of the nodes that a session offers the provider takes."""

from collections.abc import Sequence
from dataclasses import replace

from armnn_ep.capability import loop_bodies
from armnn_ep.capability.functions import Expansion
from armnn_ep.capability.partitions import partition
from armnn_ep.capability.trial import Trials
from armnn_ep.capability.verdicts import refusal
from armnn_ep.engine.fallback.verdicts import Verdicts
from armnn_ep.engine.options import UseCpu
from armnn_ep.engine.session_state import SessionState
from armnn_ep.ir.graph import Node
from armnn_ep.plugin.graphs import GraphReader, graph_name
from armnn_ep.plugin.observer import Observer
from armnn_ep.plugin.usage import Usage

FAR_BEYOND = 2  # size classes


class Claims:
    def __init__(
        self, state: SessionState, observer: Observer, usage: Usage, may_decline: bool
    ) -> None:
        """`may_decline` lets the verdicts of earlier starts leave whole partitions to the CPU."""
        self._state, self._observer, self._usage = state, observer, usage
        self._may_decline = may_decline and state.use_cpu != UseCpu.NEVER
        self._trials, self._expansion = Trials(state.target), Expansion()
        self._refused: dict[tuple[str, ...], int] = {}  # by graph
        self._slower: list[Verdicts] = []

    def groups(
        self, reader: GraphReader, free: Sequence[Node], inside: Sequence[str], withheld: set[Node]
    ) -> list[list[Node]]:
        reasons = self._reasons(reader, free, inside)
        claimed = {node for node, reason in reasons.items() if reason is None} - withheld
        groups = partition(reader.nodes, claimed)
        for group in groups if self._may_decline else ():
            reasons |= dict.fromkeys(group, self._earlier_verdict(group))
        refusals = {
            (node.label, *(v.name for v in node.outputs if v)): (node, reason)
            for node, reason in reasons.items()
            if reason
        }
        self._observer.refusals |= refusals
        # A graph is offered again after its functions are inlined and its constants folded.
        self._refused[*inside, graph_name(reader.graph)] = len(refusals)
        self._usage.refused = sum(self._refused.values())
        return [group for group in groups if not reasons[group[0]]]

    def reconsider(self, size_class: int) -> None:
        """Given that of the model's inputs. If it is far beyond the races', the next start races anew."""
        if all(size_class > max(each.races, default=0) + FAR_BEYOND for each in self._slower):
            for verdicts in self._slower:
                verdicts.forget_races()

    def _reasons(
        self, reader: GraphReader, free: Sequence[Node], inside: Sequence[str]
    ) -> dict[Node, str | None]:
        device, excluded = self._state.device.info, self._state.options.exclude
        if described := self._observer.described:
            device = replace(described, float64=described.float64 and device.float64)
        reasons = {
            node: refusal(node, device, excluded, inside) or self._trials.failure(node)
            for node in free
        }
        for node in self._expansion.awaited(free, inside):
            reasons[node] = reasons[node] or "ONNX Runtime expands it first"
        if self._state.cpu_provider:  # Its tensors are on the host.
            accepted = [node for node, reason in reasons.items() if reason is None]
            for node in loop_bodies.wasteful_reads(accepted, reader.captured, inside):
                reasons[node] = loop_bodies.REASON
        return reasons

    def _earlier_verdict(self, group: list[Node]) -> str | None:
        state = self._state
        verdicts = Verdicts(group, state.target, state.options.cache_dir)
        if verdicts.fault:
            cause = f"the device gave wrong results for {verdicts.fault}"
        elif verdicts.is_slower and state.use_cpu == UseCpu.IF_FASTER and state.cpu_provider:
            cause = "the device was slower at an earlier start"
            self._slower.append(verdicts)
        else:
            return None
        self._usage.causes.add(cause)
        return cause
