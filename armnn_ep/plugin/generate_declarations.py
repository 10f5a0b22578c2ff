"""Writes `runtime/declarations.py` from the C headers. Run this file after changing one.

Parsing them at each start would take a fifth of a warm one.
"""

import hashlib
import io
import re
from pathlib import Path

import cffi

PACKAGE = Path(__file__).parents[1]
GENERATED = PACKAGE / "runtime/declarations.py"


def declarations() -> str:
    text = "".join((PACKAGE / name).read_text() for name in ("runtime/replay.h", "plugin/shim.h"))
    return " ".join(re.sub(r"^#.*|//.*", "", text, flags=re.MULTILINE).split())


def first_line() -> str:
    digest = hashlib.sha256(declarations().encode()).hexdigest()[:16]
    return f"# Written by plugin/generate_declarations.py from the headers {digest}.\n"


if __name__ == "__main__":
    ffi = cffi.FFI()
    ffi.cdef(declarations())
    ffi.set_source("declarations", None)
    ffi.emit_python_code(code := io.StringIO())  # type: ignore[arg-type]
    GENERATED.write_text(first_line() + code.getvalue())
