"""What a way to run attention must tell about itself."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from armnn_ep.ir import sizes
from armnn_ep.ir.graph import DType
from armnn_ep.ir.graphs.nests import AttentionNest
from armnn_ep.ir.scalars import FLOAT16
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.target import Target

FEW_QUERIES = 8  # Below this, a tile of queries would be mostly padding.


class Heads(NamedTuple):
    """For the present inputs."""

    batch: int  # heads of all sequences
    queries: int
    keys: int
    head_size: int
    value_size: int
    are_halves: bool  # whether the model has its values as float16
    only_keys_grow: bool  # as when one token's heads all share a key head, and so are the queries

    @staticmethod
    def of(nest: AttentionNest) -> "Heads":
        domains = (nest.batch, nest.rows, nest.k, nest.features, nest.columns)
        return Heads.of_sizes([domain.count for domain in domains], nest.b.dtype)

    @staticmethod
    def of_sizes(counts: Sequence[Size], dtype: DType) -> "Heads":
        batch, queries, keys, head_size, value_size = map(sizes.hint, counts)
        grows = isinstance(counts[1], int) and not isinstance(counts[2], int)
        return Heads(batch, queries, keys, head_size, value_size, dtype == FLOAT16, grows)

    @property
    def are_wide(self) -> bool:
        """Whether local memory is short for tiles of queries, keys and values side by side."""
        return self.head_size + self.value_size > 192


class AttentionFamily(ABC):
    name: str  # that of its kernels
    operand_type = "exact"  # or "float16", as for a family of GEMMs

    @abstractmethod
    def applies(self, heads: Heads, target: Target) -> bool: ...

    def pays(self, heads: Heads, is_masked: bool, target: Target) -> bool:
        """Whether it beats separate GEMMs and a softmax. Under a mask it skips tiles of keys."""
        return True

    @abstractmethod
    def emit(self, nest: AttentionNest, target: Target) -> list[Kernel]: ...
