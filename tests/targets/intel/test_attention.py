import numpy as np
import pytest

from tests.kernels.test_kernels import ATTENTION, attention_feeds
from tests.support import assert_matches, launches, untyped


@pytest.mark.needs_features
def test_attention_at_simd8(xe):
    feeds = attention_feeds(1, 2, 53, 91, 12, 44)
    proto = untyped(ATTENTION.format("", "p"), feeds, dynamic=False, scale=np.float32(0.25))
    (launch,) = launches(assert_matches(proto, feeds))
    assert launch.name.startswith("flash_attention") and "sub_group_size(8)" in launch.source
