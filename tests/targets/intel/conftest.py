from pathlib import Path

import pytest

from armnn_ep.runtime.devices import Device
from armnn_ep.runtime.programs.builder import Programs
from armnn_ep.targets import described_device

EMULATED_XMX = Path(__file__).with_name("emulated_xmx.cl").read_text()


@pytest.fixture
def xe(impersonate):
    impersonate("intel-xe")


@pytest.fixture
def xe_rusticl(impersonate):
    impersonate("intel-xe-rusticl")


@pytest.fixture
def battlemage(arc, impersonate, monkeypatch):
    impersonate("intel-battlemage")
    query, sizes = Device.query, described_device("intel-battlemage")[1]
    monkeypatch.setattr(Device, "query", lambda self, name: sizes(name) or query(self, name))


@pytest.fixture
def arc(impersonate, monkeypatch):
    """With portable code in place of its matrix engines."""
    impersonate("intel-arc")
    get = Programs.get

    def emulate(self, source, *others):
        return get(self, EMULATED_XMX * ("matrix_mad" in source) + source, *others)

    monkeypatch.setattr(Programs, "get", emulate)
