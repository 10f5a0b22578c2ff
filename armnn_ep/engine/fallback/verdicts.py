"""What checks and races have found of a partition on a device, kept so that a warm start repeats none."""

import hashlib
import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from armnn_ep.engine.fallback.race import Race
from armnn_ep.ir.graph import Node, fingerprint
from armnn_ep.ir.plans.plan import Plan
from armnn_ep.kernels.target import Target
from armnn_ep.runtime import host
from armnn_ep.runtime.programs.stores import CacheFolder
from armnn_ep.runtime.release import code_hash

# Seconds, of a race that the device lost: nothing shows a GPU's other load.
LIFETIME = 7 * 24 * 3600


class Verdicts:
    def __init__(self, nodes: Sequence[Node], target: Target, cache_dir: Path) -> None:
        settings = target.settings.half, target.settings.fast_math
        device = target.device.identity, target.name, host.cores()
        facts = code_hash(), device, settings, fingerprint(nodes)
        self._name = hashlib.sha256(ascii(facts).encode()).hexdigest()
        self._folder = CacheFolder(cache_dir, "verdicts")
        self._stored = stored = self._read()
        self.fault: str = stored.get("fault", "")  # the nodes for which no kernel is right
        self.simplification: tuple[int, list[str]] | None = stored.get("simplification")
        races = {int(key): Race(*race) for key, race in stored.items() if key.isdecimal() and race}
        self.races = {  # by size class
            size_class: race
            for size_class, race in races.items()
            if not race.cpu_wins or time.time() < race.date + LIFETIME
        }

    @property
    def is_cold(self) -> bool:
        return not any(key.startswith("right") for key in self._stored)

    @property
    def is_slower(self) -> bool:
        """Whether the device has lost at every size so far."""
        return bool(self.races) and all(r.cpu_wins and not r.doubts for r in self.races.values())

    def is_right(self, plan: Plan) -> bool:
        return f"right {plan.name}" in self._stored

    def keep_right(self, plan: Plan) -> None:
        self._keep({f"right {plan.name}": True})

    def keep_fault(self, nodes: str) -> None:
        self.fault = nodes
        self._keep({"fault": nodes})

    def keep_simplification(self, step: int, families: list[str]) -> None:
        self.simplification = step, families
        self._keep({"simplification": self.simplification})

    def keep_race(self, size_class: int, race: Race) -> None:
        self.races = self.races | {size_class: race}  # Other threads may be reading the old one.
        self._keep({str(size_class): race})

    def forget_races(self) -> None:
        lost, self.races = self.races, {}
        if lost:
            self._keep(dict.fromkeys(map(str, lost)))

    def _read(self) -> dict[str, Any]:
        return dict(json.loads(self._folder.get(self._name) or "{}"))

    def _keep(self, findings: dict[str, Any]) -> None:
        self._stored = self._stored | findings
        # Another process may have added some.
        self._folder.put(self._name, json.dumps(self._read() | findings).encode())
