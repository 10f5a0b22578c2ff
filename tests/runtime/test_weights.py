"""Packing weights for the device, and getting them back."""

import numpy as np
import pytest

from armnn_ep.ir.plan import Weight
from armnn_ep.runtime.weights import pack, unpack


@pytest.mark.parametrize("k_vector", [1, 2, 4])
def test_panels(k_vector):
    content = np.arange(2 * 5 * 8, dtype=np.int16).reshape(2, 5, 8)  # batch, columns, K
    weight = Weight("w", 0, (2, 8, 5), (40, 1, 8), (2, 8, 5), 3, k_vector=k_vector)
    packed = pack(weight, content)
    assert packed[1, 1, 6 // k_vector, 1, 6 % k_vector] == content[1, 4, 6]
    assert not packed[:, 1, :, 2].any()
    restored = unpack(weight, packed.reshape(-1).view(np.uint8), content.shape, content.dtype)
    np.testing.assert_array_equal(restored, content)
