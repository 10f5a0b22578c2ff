import pytest

from armnn_ep.runtime.devices import select_device
from armnn_ep.targets.nvidia.features import Feature, features_of
from tests.targets.nvidia.emulation import emulate_ptx


@pytest.fixture
def needs(pretend, monkeypatch):
    """Takes the real features if the device has them, and says whether it emulates them instead."""

    def arrange(features):
        device = select_device(None)
        if is_emulated := features not in features_of(device.info, device.query):
            emulate_ptx(features, pretend, monkeypatch)
        return is_emulated

    return arrange


@pytest.fixture
def tensor_cores(needs):
    needs(Feature.MMA)


@pytest.fixture
def hopper(needs, pretend):
    if needs(Feature.MMA | Feature.WGMMA | Feature.TMA):
        pretend(max_work_group=512)
