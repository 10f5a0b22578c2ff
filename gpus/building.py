"""Builds each kernel for a GPU, once."""

import gzip
import hashlib
import inspect
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from gpus import parts
from gpus.compilers.interface import BuildFailed, Compiler, Figures, Program

# With its attributes, and up to the next line that is neither indented, empty nor a directive.
_KERNEL = re.compile(
    r"^(?:__attribute__.*\n)*(?:__)?kernel\s+void\s+(?P<name>\w+).*(?:\n(?:[ \t#{].*)?)*(?:^\}.*)?",
    re.MULTILINE,
)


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
        names = _KERNEL.findall(program.source) or ["the program"]
        return [Kernel(name, None, log=str(error)) for name in names]
    return [Kernel(name, compiler.figures(text), text) for name, text in listings.items()]


def _cached_listings(compiler: Compiler, program: Program) -> dict[str, str]:
    """Only new kernels are built. Listings lie with the compiler, and go when it is set up anew."""
    sources = {found["name"]: found[0] for found in _KERNEL.finditer(program.source)}
    preludes = _KERNEL.sub("", program.source).strip()
    flags = inspect.getsource(inspect.getmodule(compiler) or type(compiler))
    folder = parts.folder(compiler.part) / "listings"

    def file(name: str) -> Path:
        facts = compiler, flags, program.options, preludes, sources[name]
        return folder / f"{hashlib.sha256(repr(facts).encode()).hexdigest()}.gz"

    if not sources:
        raise BuildFailed("the program has no kernel")
    if new := [name for name in sources if not file(name).exists()]:
        source = _KERNEL.sub(lambda found: found[0] * (found["name"] in new), program.source)
        folder.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as temporary:
            work = Path(temporary)
            (work / "program.cl").write_text(source)
            listings = compiler.listings(Program(source, program.options), work)
            for name in new:
                if name not in listings:
                    raise BuildFailed(f"the compiler did not list {name}")
                (work / "listing").write_bytes(gzip.compress(listings[name].encode(), 1))
                (work / "listing").replace(file(name))
    return {name: gzip.decompress(file(name).read_bytes()).decode() for name in sources}
