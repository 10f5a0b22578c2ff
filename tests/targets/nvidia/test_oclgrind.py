"""Megakernels under Oclgrind. The emulated tensor cores are too slow for it."""

import pytest

from tests.test_oclgrind import assert_clean

pytestmark = pytest.mark.oclgrind


def test_megakernels_are_clean(tmp_path):
    selection = "not concurrent and not tuner and not expires and not tensor_core"
    assert_clean("targets/nvidia/test_megakernels.py", selection, tmp_path)
