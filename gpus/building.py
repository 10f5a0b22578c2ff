"""Builds a program for a GPU, once."""

import gzip
import hashlib
import inspect
import json
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from gpus import parts
from gpus.compilers.interface import BuildFailed, Compiler, Figures, Program


@dataclass(frozen=True)
class Kernel:
    name: str
    figures: Figures | None  # None if it did not build
    disassembly: str = ""
    log: str = ""  # why it did not


def build(compiler: Compiler, program: Program) -> list[Kernel]:
    """As on a device, one kernel that fails takes the whole program with it."""
    try:
        listings = _cached_listings(compiler, program)
    except BuildFailed as error:
        names = re.findall(r"kernel\s+void\s+(\w+)\s*\(", program.source) or ["the program"]
        return [Kernel(name, None, log=str(error)) for name in names]
    return [Kernel(name, compiler.figures(text), text) for name, text in listings.items()]


def _cached_listings(compiler: Compiler, program: Program) -> dict[str, str]:
    """They lie with the compiler, and so go when it is set up anew."""
    flags = inspect.getsource(inspect.getmodule(compiler) or type(compiler))
    key = hashlib.sha256(repr((compiler, flags, program)).encode()).hexdigest()
    file = parts.folder(compiler.part) / "listings" / f"{key}.json.gz"
    if not file.exists():
        file.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            work = Path(folder)
            (work / "program.cl").write_text(program.source)
            if not (found := compiler.listings(program, work)):
                raise BuildFailed("the compiler listed no kernel")
            (work / file.name).write_bytes(gzip.compress(json.dumps(found).encode(), 1))
            (work / file.name).replace(file)
    listings: dict[str, str] = json.loads(gzip.decompress(file.read_bytes()))
    return listings
