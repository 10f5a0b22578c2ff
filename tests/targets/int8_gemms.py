"""What every family for bytes must get right."""

import numpy as np

from tests.support import assert_matches, families, ints, on_opencl, untyped


def assert_multiplies_bytes(family, k=301):
    """A padded convolution, a K that by default fills no word, and operands that are both unsigned."""
    body = """y = ConvInteger<pads=[1,1,1,1]>(x, w, zx) z = MatMulInteger(p, q, zx, zq)
              t = Transpose(r) u = MatMulInteger(t, s)"""
    feeds = {
        "x": ints(0, 256, 1, 32, 12, 11, dtype="u1"),
        "p": ints(0, 256, 21, k, dtype="u1"),
        "r": ints(-128, 128, 72, 20, dtype="i1"),
    }
    weights = {
        "w": ints(-64, 64, 136, 32, 3, 3, dtype="i1"),  # The CPU provider may saturate on more.
        "q": ints(0, 256, k, 38, dtype="u1"),
        "s": ints(-128, 128, 72, 12, dtype="i1"),
        "zx": np.uint8(77),
        "zq": np.uint8(130),
    }
    ours = assert_matches(untyped(body, feeds, "y z u", dynamic=False, **weights), feeds)
    assert families(ours) == [family] * 3


def assert_takes_both_signs(family, channels):
    """With padding, and with sums that the CPU provider may saturate, so NumPy is the judge."""
    for a, b in ("u1", "i1"), ("i1", "i1"), ("u1", "u1"), ("i1", "u1"):
        x = ints(0, 256, 1, channels, 9, dtype="u1").view(a)
        w = ints(0, 256, 40, channels, 3, dtype="u1").view(b)
        zeros = {"zx": np.array(101, a), "zw": np.array(7, b)}
        body = "y = ConvInteger<pads=[1,1]>(x, w, zx, zw)"
        ours = on_opencl(untyped(body, {"x": x}, dynamic=False, w=w, **zeros))
        padded = np.pad(x.astype(int) - 101, ((0, 0), (0, 0), (1, 1)))
        windows = np.lib.stride_tricks.sliding_window_view(padded, 3, 2)
        expected = np.einsum("ncxt,fct->nfx", windows, w.astype(int) - 7)
        np.testing.assert_array_equal(ours.session.run(None, {"x": x})[0], expected)
        assert families(ours) == [family]
