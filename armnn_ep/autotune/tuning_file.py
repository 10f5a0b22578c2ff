"""What the tuner found, as JSON: {"format": 1, "devices": {device: {problem: [schedule, level]}}}."""

import json
import logging
import re
from pathlib import Path
from typing import Any

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.errors import ArmNNError
from armnn_ep.runtime.files import write_atomically

FORMAT = 1
# What earlier releases called GEMM families in these files, and their names now.
RENAMED = {
    "tiles": "local_tiles", "blocks": "register_tiles",
    "half": "mma_f16", "tf32": "mma_tf32", "warpgroups": "wgmma", "maps": "wgmma_tma",
}  # fmt: skip


def _renamed(name: str) -> str:
    """A problem or a schedule starts with its family, which earlier releases may have named otherwise."""
    return re.sub(r"^\w+", lambda family: RENAMED.get(family[0], family[0]), name)


class TuningFile:
    """The user's own file must be a tuning file. The default one is replaced if it is damaged."""

    def __init__(self, path: Path, device: DeviceInfo, is_users: bool) -> None:
        self.path, self._device, self._is_users = path, device.name, is_users
        self.schedules: dict[str, str] = {}
        self.levels: dict[str, int] = {}
        self._learn(self._read().get(self._device, {}))

    def keep(self, schedules: dict[str, str], level: int) -> None:
        found = {problem: [schedule, level] for problem, schedule in schedules.items()}
        self._learn(found)
        devices = self._read()  # again, since other processes may have added to it
        devices[self._device] = devices.get(self._device, {}) | found
        try:
            write_atomically(
                self.path, json.dumps({"format": FORMAT, "devices": devices}, indent=1).encode()
            )
        except OSError as error:
            self._report(f"cannot write the tuning file {self.path}: {error.strerror}")

    def _learn(self, entries: dict[str, Any]) -> None:
        # An entry under today's names was tuned after any under former ones.
        for problem in sorted(entries, key=lambda problem: problem == _renamed(problem)):
            schedule, level = entries[problem]
            self.schedules[_renamed(problem)] = _renamed(schedule)
            self.levels[_renamed(problem)] = level

    def _read(self) -> dict[str, Any]:
        try:
            content = json.loads(
                self.path.read_bytes() or json.dumps({"format": FORMAT, "devices": {}})
            )
            entries = [entry for device in content["devices"].values() for entry in device.values()]
            if content["format"] == FORMAT and all(
                list(map(type, entry)) == [str, int] for entry in entries
            ):
                return dict(content["devices"])
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except OSError as error:
            self._report(f"cannot read the tuning file {self.path}: {error.strerror}")
            return {}
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            pass
        self._report(f"{self.path} is damaged, or is not a tuning file of format {FORMAT}")
        return {}

    def _report(self, problem: str) -> None:
        if self._is_users:
            raise ArmNNError(problem)
        logging.getLogger("armnn_ep").warning("armnn_ep: %s; going on without it.", problem)
