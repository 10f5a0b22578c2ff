"""Mixtures of experts (Shazeer et al., Outrageously Large Neural Networks, 2017).

A token is multiplied only by the weights of the experts that it chose.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from armnn_ep.ir import sizes
from armnn_ep.ir.errors import Unsupported
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import require, specialise
from armnn_ep.ir.scalars import FLOAT32, Scalar, call, reduce, where
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.ir.tensors import Computed, Gemm, Materialised, Tensor
from armnn_ep.ops.building import converted, expect_shape, pointwise, reduced, reshaped
from armnn_ep.ops.contrib.expert_routing import Tiles, by_choice, ranks_of, tiles_of
from armnn_ep.ops.contrib.microsoft import microsoft
from armnn_ep.ops.nn.activations import Activation, gelu_tanh, relu, swish
from armnn_ep.ops.nn.normalisation import softmax
from armnn_ep.ops.quantised.quantisation import bit_field, fields_of
from armnn_ep.ops.registry import Lowering, choice
from armnn_ep.ops.schemas import Schema
from armnn_ep.ops.shape.views import narrowed

_ACTIVATIONS: dict[str, Activation] = {
    "relu": relu,
    "relu2": lambda x: relu(x) * relu(x),
    "gelu": gelu_tanh,
    "geglu": gelu_tanh,
    "silu": swish,
    "identity": lambda x: x,
}
_ATTRIBUTES = (
    "activation_alpha activation_beta activation_type k normalize_routing_weights swiglu_fusion "
    "swiglu_limit"
)
_ONLY = {"use_sparse_mixer": 0, "swiglu_limit_after_activation": 0}


@dataclass(frozen=True)
class _Layer:
    """One projection of all experts. Older models give float weights' last two sizes swapped."""

    weights: Tensor
    bias: Tensor | None
    scales: Tensor | None = None
    zeros: Tensor | None = None
    bits: int = 8
    block: int = 0

    def columns(self, experts: int, depth: int) -> int:
        count = specialise(self.weights.count) * (8 // self.bits)
        require(depth > 0 and count % (experts * depth) == 0, "the experts' weights do not fit")
        return count // (experts * depth)

    def applied(self, x: Tensor, tiles: Tiles, experts: int) -> Tensor:
        depth = specialise(x.shape[2])
        columns = self.columns(experts, depth)
        steps, weight = self._reader(experts, columns, depth)
        gemm = Gemm(
            (*tiles.shape, columns),
            steps,
            lambda i, k: x[i[0], i[1], sizes.flatten(k, steps)],
            lambda i, k: weight(tiles.expert(i[0]), i[2], k),
        )
        if not (bias := self.bias):
            return gemm
        expect_shape(bias, (experts, columns), "an expert's bias")
        return Computed(gemm.shape, lambda i: gemm[i] + bias[tiles.expert(i[0]), i[2]])

    def _reader(
        self, experts: int, columns: int, depth: int
    ) -> tuple[Sequence[int], Callable[[Size, Size, Index], Scalar]]:
        """The shape of K, and the weight of an expert and a column there."""
        if not self.scales:
            table = reshaped(self.weights, (experts, columns, depth))
            return [depth], lambda expert, column, k: table[expert, column, k[0]]
        blocks, per_byte = specialise(self.scales.count) // (experts * columns), 8 // self.bits
        expect_shape(self.weights, (experts, columns, depth // per_byte), "an expert's weights")
        packed, factors = (
            tuple(map(specialise, each.shape)) for each in (self.weights, self.scales)
        )
        problem = _layout_problem(packed, factors, self.bits, self.block)
        require(not problem, problem)
        steps = blocks, depth // blocks // per_byte, per_byte
        table = reshaped(self.weights, (experts, columns, *steps[:2]))
        scales, zeros = reshaped(self.scales, (experts, columns, blocks)), self.zeros
        if zeros:
            zeros = fields_of(zeros, blocks if zeros.rank == 3 else columns, self.bits)
            zeros = reshaped(zeros, scales.shape)

        def weight(expert: Size, column: Size, k: Index) -> Scalar:
            level = bit_field(table[expert, column, k[0], k[1]], k[2], self.bits).cast(FLOAT32)
            zero = zeros[expert, column, k[0]] if zeros else 2 ** (self.bits - 1)
            return (level - zero) * scales[expert, column, k[0]]

        return steps, weight


def _layout_problem(weights: Sequence[int], scales: Sequence[int], bits: int, block: int) -> str:
    """Empty if they are [experts, N, K], with scales for whole blocks of K."""
    if len(weights) != 3 or tuple(scales[:2]) != tuple(weights[:2]):
        return "weights that are not [experts, N, K], such as those prepacked for another provider, are not implemented"
    blocks = math.prod(scales[2:])
    is_whole = blocks > 0 and weights[2] % blocks == 0
    if not is_whole or (blocks > 1 and block not in (0, weights[2] * 8 // bits // blocks)):
        return "scales that do not fit the weights in whole blocks are not implemented"
    return ""


def _activation(node: Node, has_third: bool) -> Callable[..., Tensor]:
    """From the first projection, and the third if there is one, to the input of the second."""
    get, name = node.attributes.get, choice(node, "activation_type", *_ACTIVATIONS, "swiglu")
    fusion = get("swiglu_fusion", 0) if name in ("swiglu", "geglu") else None
    if fusion == 0 and not has_third:  # gpt-oss was exported before that attribute existed.
        fusion = 1
    if fusion not in ((None, 0) if has_third else (None, 1, 2)):
        given = "with" if has_third else "without"
        raise Unsupported(f"swiglu_fusion={fusion} {given} fc3 is not implemented")

    def gated(gate: Scalar, value: Scalar) -> Scalar:
        if name != "swiglu":
            return _ACTIVATIONS[name](gate) * value
        if (limit := get("swiglu_limit", math.inf)) < math.inf:
            gate = call("minimum", gate, limit)
            value = call("maximum", call("minimum", value, limit), -limit)
        offset: float = get("activation_beta", 0.0)
        return swish(gate, alpha=get("activation_alpha", 1.0)) * (value + offset)

    def activate(*parts: Tensor) -> Tensor:
        if fusion:
            half = parts[0].shape[2] // 2
            starts, step = ((0, 1), 2) if fusion == 1 else ((0, half), 1)
            parts = tuple(narrowed(parts[0], 2, start, half, step) for start in starts)
        return pointwise(gated if len(parts) == 2 else _ACTIVATIONS[name], *parts)

    return activate


def _mixed(
    x: Tensor, scores: Tensor, shares: Tensor, count: int, normalises: bool,
    activate: Callable[..., Tensor], layers: Sequence[_Layer],
) -> Tensor:  # fmt: skip
    """`scores` choose `count` experts, and `shares` weigh them."""
    flat = reshaped(x, (scores.shape[0], x.shape[-1]))
    experts, ranks = specialise(scores.shape[1]), ranks_of(scores)
    require(0 < count <= experts, f"k={count} does not fit {experts} experts")
    expect_shape(shares, scores.shape, "router_weights")
    weights = by_choice(ranks, count, lambda token, expert: shares[token, expert])
    if normalises:
        total = reduced(weights, [1], "add")
        weights = pointwise(lambda w, s: where(s.equals(0), 0, w / s), weights, total)

    tiles, (first, second, *third) = tiles_of(ranks, count), layers
    rows = Materialised((*tiles.shape, x.shape[-1]), lambda i: flat[tiles.token(*i[:2]), i[2]])
    hidden = activate(*(layer.applied(rows, tiles, experts) for layer in (first, *third)))
    y = second.applied(hidden, tiles, experts)
    expect_shape(y, rows.shape, "the experts' result")

    def term(i: Index, choice: Size) -> Scalar:
        return y[(*tiles.place(i[0], choice), i[1])] * weights[i[0], choice]

    mixed = Computed(flat.shape, lambda i: reduce("add", [count], lambda k: term(i, k[0])))
    return reshaped(mixed, x.shape)


def _probabilities(x: Tensor, scores: Tensor) -> Tensor:
    require(
        x.rank >= 2 and scores.rank == 2, "the input and router_probs need a row for each token"
    )
    return softmax(converted(scores, FLOAT32), [1])


@microsoft(
    "MoE",
    schema=Schema(
        "input router_probs fc1_experts_weights fc1_experts_bias fc2_experts_weights "
        "fc2_experts_bias fc3_experts_weights fc3_experts_bias",
        "output",
        _ATTRIBUTES,
        only=_ONLY,
    ),
)
def moe(node: Node) -> Lowering:
    activate, get = _activation(node, bool(node.input(6))), node.attributes.get

    def lower(x: Tensor, scores: Tensor, *rest: Tensor | None) -> Tensor:
        pairs = zip(rest[::2], (*rest[1::2], None), strict=False)
        layers = [_Layer(weights, bias) for weights, bias in pairs if weights]
        shares, normalises = _probabilities(x, scores), get("normalize_routing_weights") == 1
        return _mixed(x, scores, shares, get("k", 1), normalises, activate, layers)

    return lower


@microsoft(
    "QMoE",
    schema=Schema(
        "input router_probs fc1_experts_weights fc1_scales fc1_experts_bias "
        "fc2_experts_weights fc2_scales fc2_experts_bias fc3_experts_weights fc3_scales "
        "fc3_experts_bias fc1_zero_points fc2_zero_points fc3_zero_points router_weights",
        "output",
        f"{_ATTRIBUTES} block_size expert_weight_bits fc1_expert_weight_bits "
        "fc2_expert_weight_bits fc3_expert_weight_bits weights_prepacked",
        inert="accuracy_level",  # the least that is asked for
        only=_ONLY | {"quant_type": "int"},
    ),
)
def qmoe(node: Node) -> Lowering:
    activate, get = _activation(node, bool(node.input(8))), node.attributes.get
    widths = [get(f"fc{n}_expert_weight_bits", get("expert_weight_bits", 4)) for n in (1, 2, 3)]
    if not set(widths) <= {2, 4, 8}:
        raise Unsupported("only weights of 2, 4 and 8 bits are implemented")
    if get("weights_prepacked", -1) not in (-1, 0):  # The CPU provider's own layout is the raw one.
        raise Unsupported(f"weights_prepacked={get('weights_prepacked')} is not implemented")
    for first, bits in zip((2, 5, 8), widths, strict=True):
        packed, factors = (
            each and each.fixed_shape for each in map(node.input, (first, first + 1))
        )
        if (
            packed
            and factors
            and (problem := _layout_problem(packed, factors, bits, get("block_size", 0)))
        ):
            raise Unsupported(problem)

    def lower(x: Tensor, scores: Tensor, *rest: Tensor | None) -> Tensor:
        *parts, given = (*rest, *[None] * 13)[:13]
        layers = []
        for n, bits in enumerate(widths):
            weights, scales, bias = parts[3 * n : 3 * n + 3]
            require(bool(weights) == bool(scales), "weights and their scales go together")
            if weights:
                layers.append(
                    _Layer(weights, bias, scales, parts[9 + n], bits, get("block_size", 0))
                )
        shares = _probabilities(x, scores)
        # The schema leaves the weights open. The CPU provider's are a softmax of the chosen scores.
        normalises = not given or get("normalize_routing_weights") == 1
        return _mixed(x, scores, given or shares, get("k", 1), normalises, activate, layers)

    return lower
