from pathlib import Path

import pytest

from armnn_ep.kernels.templates import render
from armnn_ep.runtime.programs.builder import Programs

BUILTINS, WMMA = (
    Path(__file__).with_name(f"emulated_{name}.cl").read_text() for name in ("builtins", "wmma")
)
# Vectors of halves stay words, which any device has.
WORDS = "".join(
    f"#undef as_half{n}\n#define as_half{n} as_uint{words}\n"
    for n, words in ((2, ""), (8, 4), (16, 8))
)
START = "const int group_id ="  # of every kernel


@pytest.fixture
def radeon(impersonate, monkeypatch):
    """Takes a described GPU's identity, and puts portable code in place of its built-in functions."""
    get = Programs.get

    def emulate(self, source, *others):
        if "__builtin_amdgcn_wmma" in source:
            source = WMMA + source.replace(START, f"local uint16 exchange[256];\n{START}")
        source = source.replace(render("targets/amd/preludes/half"), WORDS)
        return get(self, BUILTINS + source, *others)

    monkeypatch.setattr(Programs, "get", emulate)
    return impersonate
