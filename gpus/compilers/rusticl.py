"""Mesa's OpenCL driver on a drm-shim, which stands in for a GPU's kernel driver."""

import json
import re
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from filelock import FileLock

from gpus import parts
from gpus.compilers.interface import BuildFailed, Program

_CLIENT = Path(__file__).with_name("rusticl_client.py")
_LOG_LINES = 60


@dataclass(frozen=True)
class Rusticl(ABC):
    gpu: str  # as the shim knows it

    part: ClassVar[str]
    shim: ClassVar[str]
    emulator: ClassVar[tuple[str, ...]] = ()
    code: ClassVar[str]  # a pattern for the machine code and statistics in a shader's dump

    @abstractmethod
    def environment(self) -> dict[str, str]:
        """Selects the GPU, and makes its compiler dump each shader."""

    def preloads(self, work: Path) -> list[str]:
        return [f"lib{self.shim}_noop_drm_shim.so"]

    def describe(self) -> dict[str, Any]:
        """The driver's answers about the device."""
        with tempfile.TemporaryDirectory() as folder:
            answers: dict[str, Any] = json.loads(self._run(Path(folder)).splitlines()[-1])
        return answers

    def listings(self, program: Program, work: Path) -> dict[str, str]:
        # A copy, since Mesa would add the kernels to its cache, and not dump them another time.
        shutil.copytree(self._warmed() / "shaders", work / "shaders")
        return dict(self.split(self._run(work, program.options)))

    def split(self, dump: str) -> Iterator[tuple[str, str]]:
        """A kernel comes twice. The later is for launches without offsets, as ours are."""
        start = 0
        for code in re.finditer(self.code, dump, re.MULTILINE | re.DOTALL):
            # Only the intermediate form has the name, and the size of private arrays.
            before, start = dump[start : code.start()], code.end()
            name = re.findall(r"decl_function (?:__wrapped_)?(\w+) .*\(entrypoint\)", before)[-1]
            scratch = re.findall(r"scratch: \d+\n", before)[-1:]
            yield name, "".join([*scratch, code[0]]).replace("MESA: info: ", "")

    def _warmed(self) -> Path:
        """Mesa's cache with only its built-in functions, which take it up to 12 s to prepare."""
        folder = parts.folder(self.part) / "warmed" / f"{self.shim}-{self.gpu}"
        (folder / "shaders").mkdir(parents=True, exist_ok=True)  # radeonsi leaves it empty
        with FileLock(folder / "lock"):
            if not (folder / "device.json").exists():
                (folder / "device.json").write_text(self._run(folder).splitlines()[-1])
        return folder

    def _run(self, work: Path, *arguments: str) -> str:
        shutil.copy(_CLIENT, work)
        command = [*self.emulator, "/usr/bin/python3", "-IS", _CLIENT.name, *arguments]
        environment = self.environment() | {
            "LD_PRELOAD": " ".join(self.preloads(work)),
            "MESA_SHADER_CACHE_DIR": "/tmp/shaders",
        }
        result = parts.run(self.part, command, work, environment)
        if result.returncode:
            lines = result.stdout.splitlines()
            # The front end's first errors tell most. A crash comes after the dumps.
            log = lines[-_LOG_LINES:] if "decl_function" in result.stdout else lines[:_LOG_LINES]
            raise BuildFailed("\n".join([*log, f"exit status {result.returncode}"]))
        return result.stdout
