import pytest

from armnn_ep.runtime.native import ffi, opencl


@pytest.fixture
def replace(monkeypatch):
    """Puts `function(original, *arguments)` in place of one of OpenCL's, or of another table's."""

    def install(name, function, table=opencl):
        original = getattr(table, name)
        callback = ffi.callback(ffi.typeof(original), lambda *a: function(original, *a))
        callbacks.append(callback)
        monkeypatch.setattr(table, name, callback)

    callbacks = []
    yield install
    monkeypatch.undo()
