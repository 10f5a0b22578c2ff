"""Every later release must open the cache and the tuning file in tests/stored. Never remake them."""

import hashlib
import shutil

import pytest

from armnn_ep.runtime.programs import clcontext
from tests.support import PROFILES, ROOT, assert_matches, plans, rand, untyped

STORED = ROOT / "tests/stored"
FEEDS = {"x": rand(1, 3, 9, 8), "a": rand(40, 256)}
WEIGHTS = {"w": rand(40, 3, 3, 3) / 5, "b": rand(256, 72) / 16}
MODEL = untyped(
    "y = Conv<pads=[1,1,1,1]>(x, w) z = MatMul(a, b)", FEEDS, "y z", dynamic=False, **WEIGHTS
)
# The cache's one program is a Relu that Oclgrind built.
PROGRAM = "26590e0e76d0e78f1f457fe2d6d616dc131b76f22c6b333ca2325e159822123f"
BINARY_SHA256 = "d008d6160a07310e0aa2a9cdab8107b2abe3ead0b1e3275e298b472bb365c144"


def test_a_stored_cache_opens_and_keeps_its_program_when_another_is_added(tmp_path, caplog):
    shutil.copy(STORED / "format-1.armnn", file := tmp_path / "net.armnn")
    feeds = {"x": rand(4)}
    assert_matches(untyped("y = Neg(x)", feeds), feeds, cached_network_file=file)
    (warning,) = (message for message in caplog.messages if str(file) in message)
    assert "is for another model, size, device or driver" in warning
    programs = clcontext.decode(file.read_bytes())
    assert len(programs) == 3  # the old one, the new one and its listing
    assert hashlib.sha256(programs[PROGRAM]).hexdigest() == BINARY_SHA256


def schedules(tuning_file):
    """Of the MatMul, and of the Conv."""
    ours = assert_matches(MODEL, FEEDS, tuning_file=tuning_file)
    choices = {problem.name: each.name for problem, each in plans(ours)[-1].choices.items()}
    return [choices[problem] for problem in sorted(choices)]


@pytest.mark.parametrize(
    ("profile", "tuned"),
    [
        ("cpu", ["register_tiles-5x16x1-5x8-1-1"] * 2),
        ("desktop", ["local_tiles-32x32x32-4x4-4-1", "local_tiles-4x32x64-4x4-16-1"]),
    ],
)
def test_a_stored_tuning_file_is_applied(profile, tuned, pretend, tmp_path):
    pretend(name=f"Sample {profile}", **PROFILES[profile])
    shutil.copy(STORED / "format-1.json", file := tmp_path / "tuning.json")
    assert schedules(file) == tuned
    # Otherwise the test could not tell that the file was used.
    assert all(a != b for a, b in zip(schedules(tmp_path / "none.json"), tuned, strict=True))
