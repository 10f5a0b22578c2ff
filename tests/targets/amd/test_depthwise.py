import pytest

from tests.support import assert_matches, launches, rand, untyped


@pytest.mark.parametrize(("side", "is_rolled"), [(3, False), (5, True), (7, True)])
@pytest.mark.parametrize("height", [64, 600])
def test_large_windows_go_row_by_row(radeon, side, is_rolled, height):
    radeon("amd-rdna2")
    feeds, pads = {"x": rand(1, 32, height, 128)}, [side // 2] * 4
    body = f"c = Conv(x, v) d = Conv<group=32, pads={pads}>(c, w) y = Conv(d, v)"
    weights = {"v": rand(32, 32, 1, 1) / 8, "w": rand(32, 1, side, side) / side}
    ours = assert_matches(untyped(body, feeds, **weights), feeds)
    assert any('"unroll 1"' in launch.source for launch in launches(ours)) == is_rolled
