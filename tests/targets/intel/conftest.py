from pathlib import Path

import pytest

from armnn_ep.runtime.programs.builder import Programs

EMULATED_XMX = Path(__file__).with_name("emulated_xmx.cl").read_text()


@pytest.fixture
def xe(impersonate):
    impersonate("intel-xe")


@pytest.fixture
def arc(impersonate, monkeypatch):
    """With portable code in place of its matrix engines."""
    impersonate("intel-arc")
    get = Programs.get

    def emulate(self, source, *others):
        return get(self, EMULATED_XMX * ("matrix_mad" in source) + source, *others)

    monkeypatch.setattr(Programs, "get", emulate)
