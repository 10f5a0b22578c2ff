"""The primitive for a cache that a run adds to."""

from collections.abc import Callable

from armnn_ep.ir.procedures import Procedure
from armnn_ep.ir.scalars import Scalar
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.ir.tensors import Rewiring, Tensor


class Update(Procedure):
    """A new version of `base`. Its first phase copies that, and later ones write what changes.

    If the caller gives both the same memory, the copy is left out. So the graph must use nothing
    in which `copied` differs from `base`, and nothing from `live` on along `axis`.
    A run adds `added` rows along it.
    """

    def __init__(
        self, base: Tensor, copied: Callable[[Index], Scalar], axis: int, live: Size, added: Size
    ) -> None:
        super().__init__(base.shape, base.dtype)
        self.base, self.axis, self.live, self.added = base, axis, live, added
        self.fill(copied)

    def _rewire(self, rewiring: Rewiring) -> None:
        super()._rewire(rewiring)
        self.base = rewiring.tensor(self.base)
