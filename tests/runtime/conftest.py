import pytest

from armnn_ep.runtime.native import ffi, opencl


@pytest.fixture
def replace():
    """Puts `function(original, *arguments)` in place of one of OpenCL's, or of another table's."""
    replaced = []  # monkeypatch cannot restore a C library's variable.

    def install(name, function, table=opencl):
        original = getattr(table, name)
        callback = ffi.callback(ffi.typeof(original), lambda *a: function(original, *a))
        replaced.append((table, name, original, callback))
        setattr(table, name, callback)

    yield install
    for table, name, original, _ in reversed(replaced):
        setattr(table, name, original)
