"""ONNX Runtime's own lookups of embeddings."""

from collections.abc import Sequence

from armnn_ep.ir import sizes
from armnn_ep.ir.errors import Unsupported
from armnn_ep.ir.graph import NIBBLES, Node
from armnn_ep.ir.guards import require
from armnn_ep.ir.scalars import FLOAT32, INT32, Scalar, checked, choose, position, where
from armnn_ep.ir.sizes import Index
from armnn_ep.ir.tensors import Computed, Tensor
from armnn_ep.ops.building import (
    axis_of,
    converted,
    expect_shape,
    filled,
    reduced,
    replaced,
    reshaped,
    stretched,
)
from armnn_ep.ops.contrib.microsoft import microsoft, plus
from armnn_ep.ops.indexing.gathers import located
from armnn_ep.ops.nn.normalisation import scaled, standardised
from armnn_ep.ops.quantised.quantisation import dequantised, fields_of, parameter
from armnn_ep.ops.registry import Lowering
from armnn_ep.ops.schemas import Schema
from armnn_ep.ops.shape.views import narrowed


def _rows(node: Node, table: Tensor, ids: Tensor, tokens: sizes.Shape) -> Tensor:
    require(table.rank == 2, "an embedding must be a matrix")
    count = table.shape[0]

    def element(i: Index) -> Scalar:
        row = stretched(ids, i[:2], tokens)
        value = choose(count > 0, table[position(row, count), i[2]], 0)
        return checked(value, (row >= 0) & (row < count), f"{node.label}: an id is out of range")

    return Computed((*tokens, table.shape[1]), element)


@microsoft(
    "EmbedLayerNormalization",
    schema=Schema(
        "input_ids segment_ids word_embedding position_embedding segment_embedding gamma beta "
        "mask position_ids",
        "output mask_index embedding_sum",
        "epsilon",
        inert="mask_index_type",  # for shape inference
    ),
)
def embed_layer_normalization(node: Node) -> Lowering:
    """The input layer of BERT (Devlin et al., 2019)."""

    def lower(
        ids: Tensor, segment_ids: Tensor | None, words: Tensor, positions: Tensor,
        segments: Tensor | None, gain: Tensor, shift: Tensor,
        mask: Tensor | None = None, position_ids: Tensor | None = None,
    ) -> Sequence[Tensor]:  # fmt: skip
        require(ids.rank == positions.rank == 2, "the ids and the embeddings must be matrices")
        require(bool(segment_ids) == bool(segments), "segment_ids and their embedding go together")
        tokens = batch, length = ids.shape
        if position_ids:
            positions = _rows(node, positions, position_ids, tokens)
        else:
            require(length <= positions.shape[0], "position_embedding is shorter than the input")
            positions = narrowed(positions, 0, 0, length)
        total = plus(_rows(node, words, ids, tokens), positions)
        if segments and segment_ids:
            total = plus(total, _rows(node, segments, segment_ids, tokens))
        result = standardised(total, [2], node.attributes.get("epsilon", 1e-12))[0]
        lengths = filled([batch], 0, INT32)
        if mask:
            expect_shape(mask, tokens, "mask")
            lengths = reshaped(
                reduced(mask, [1], "add", lambda v: v.equals(1).cast(INT32)), [batch]
            )
        return scaled(result, gain, shift), lengths, total

    return lower


@microsoft(
    "QEmbedLayerNormalization",
    schema=Schema(
        "input_ids segment_ids word_embedding_quant position_embedding_quant segment_embedding "
        "gamma_quant beta_quant mask "
        "word_embedding_scale position_embedding_scale segment_embedding_scale gamma_scale "
        "beta_scale word_embedding_zero_point position_embedding_zero_point "
        "segment_embedding_zero_point gamma_zero_point beta_zero_point",
        "layernorm_out mask_index_out",
        "epsilon",
    ),
)
def qembed_layer_normalization(node: Node) -> Lowering:
    embed = embed_layer_normalization(node)

    def lower(ids: Tensor, segment_ids: Tensor | None, *rest: Tensor) -> Tensor | Sequence[Tensor]:
        levels, mask, scales, zeros = rest[:5], rest[5], rest[6:11], rest[11:]
        require(bool(levels[2]) == bool(scales[2]), "segment_embedding and its scale go together")
        tables = (x and dequantised(x, s, z) for x, s, z in zip(levels, scales, zeros, strict=True))
        return embed(ids, segment_ids, *tables, mask)

    return lower


@microsoft(
    "GatherBlockQuantized",
    schema=Schema(
        "data indices scales zero_points", "output", "bits block_size gather_axis quantize_axis"
    ),
)
def gather_block_quantized(node: Node) -> Lowering:
    get, data = node.attributes.get, node.input(0)
    bits, block = get("bits", 4), get("block_size", 128)
    is_bytes = data is not None and data.type_name not in NIBBLES
    if bits not in ((2, 4, 8) if is_bytes else (4,)) or block < 1:
        raise Unsupported(f"{bits} bits in blocks of {block} are not implemented")

    def lower(x: Tensor, indices: Tensor, scales: Tensor, zeros: Tensor | None = None) -> Tensor:
        axis, blocked = (
            axis_of(get(name, default), x.rank)
            for name, default in (("gather_axis", 0), ("quantize_axis", 1))
        )
        if is_bytes:
            require(scales.rank == x.rank, "data and scales differ in rank")
            x = fields_of(x, x.shape[-1] * (8 // bits), bits)
            zeros = zeros and fields_of(zeros, scales.shape[-1], bits)
        end, middle = axis + indices.rank, 2 ** (bits - 1) if is_bytes else 0

        def element(i: Index) -> Scalar:
            row, valid = located([indices[i[axis:end]]], [x.shape[axis]])
            source = i[:axis] + row + i[end:]
            zero = parameter(zeros, x, source, blocked, block) if zeros else middle
            value = (x[source].cast(FLOAT32) - zero) * parameter(scales, x, source, blocked, block)
            value = choose(x.shape[axis] > 0, value, 0)
            return value if valid is None else where(valid, value, 0)  # unlike Gather

        return converted(Computed(replaced(x.shape, axis, *indices.shape), element), scales.dtype)

    return lower
