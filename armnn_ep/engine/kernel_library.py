"""A session's built kernels. A new Plan builds only those that it lacks, on all cores."""

import contextlib
import functools
import json
import weakref
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from armnn_ep.ir.plans.plan import Launch
from armnn_ep.kernels.target import Target
from armnn_ep.kernels.templates import preludes_of, program_source
from armnn_ep.runtime.programs.build_driver import DriverError
from armnn_ep.runtime.programs.builder import Program, Programs
from armnn_ep.runtime.programs.stores import ProgramStore
from armnn_ep.runtime.release import code_hash
from armnn_ep.runtime.workers.jobs import Job
from armnn_ep.runtime.workers.threads import Lock

# In characters of source: what a kernel costs beside its length, and what is worth another program.
KERNEL_COST, PROGRAM_COST = 2000, 16000


class KernelLibrary:
    def __init__(self, programs: Programs, stores: Sequence[ProgramStore]) -> None:
        self._programs, self._stores = programs, stores
        self._holders: weakref.WeakValueDictionary[Hashable, Program] = (
            weakref.WeakValueDictionary()
        )
        self._saving = Lock()

    def request(
        self, launches: Iterable[Launch], target: Target, stores: Sequence[ProgramStore], job: Job
    ) -> Callable[[], dict[str, Program]]:
        """Starts the builds. The result waits for them, and gives the program of each kernel."""
        kernels = {launch.name: launch for launch in launches}
        options, stores = target.build_options, [*stores, *self._stores]
        keys = {name: (name, kernel.preludes, options) for name, kernel in kernels.items()}
        held = {name: p for name, key in keys.items() if (p := self._holders.get(key))}
        listing = listing_name(self._programs, kernels.values(), target)
        found = self._listed(listing, kernels.keys() - held.keys(), stores, options) | held
        missing = [kernel for name, kernel in kernels.items() if name not in found]
        # A process may exit at any time during a build that it does not wait for.
        parts = _shares(missing, self._programs.parallel_builds if job.is_urgent else len(missing))
        builds = [job.start(functools.partial(self._build, p, target, stores)) for p in parts]

        def finish() -> dict[str, Program]:
            for part, build in zip(parts, builds, strict=True):
                found.update(dict.fromkeys((kernel.name for kernel in part), build.result()))
            self._holders.update({keys[name]: program for name, program in found.items()})
            self._save(found, listing)
            return found

        return finish

    def store_ahead(self, launches: Iterable[Launch], target: Target, job: Job) -> None:
        """Has workers build them into the stores, so that this process need not start OpenCL yet."""
        kernels, options = {each.name: each for each in launches}.values(), target.build_options

        def stored(part: Sequence[Launch]) -> dict[str, str]:
            source, patch = program_source(part), target.binary_patch(preludes_of(part))
            name = self._programs.name_of(source, options)
            with contextlib.suppress(DriverError):  # The first run tries simpler kernels.
                if binary := self._programs.binary_from_worker(source, options, patch):
                    with self._saving:
                        for store in self._stores:
                            store.put(name, binary)
            return dict.fromkeys((kernel.name for kernel in part), name)

        parts = _shares(list(kernels), self._programs.parallel_builds)
        builds = [job.start(functools.partial(stored, part)) for part in parts]
        names = {kernel: name for build in builds for kernel, name in build.result().items()}
        for store in self._stores:
            store.put(listing_name(self._programs, kernels, target), _as_listing(names))

    def has_built(self, launches: Iterable[Launch], target: Target) -> bool:
        listing = listing_name(self._programs, launches, target)
        return any(
            not any(map(store.lacks, json.loads(content).values()))
            for store in self._stores
            if not store.lacks(listing) and (content := store.get(listing))
        )

    def _build(
        self, kernels: Sequence[Launch], target: Target, stores: Sequence[ProgramStore]
    ) -> Program:
        patch = target.binary_patch(preludes_of(kernels))
        program = self._programs.get(program_source(kernels), stores, target.build_options, patch)
        with self._saving:
            program.save(self._stores)
        return program

    def _listed(
        self, listing: str, wanted: set[str], stores: Sequence[ProgramStore], options: str
    ) -> dict[str, Program]:
        contents = (store.get(listing) for store in stores if not store.lacks(listing))
        holders: dict[str, str] = json.loads(next(filter(None, contents), "{}")) if wanted else {}
        names = {holders[kernel] for kernel in wanted & holders.keys()}
        programs = {name: self._programs.find(name, stores, options) for name in sorted(names)}
        return {kernel: p for kernel, name in holders.items() if (p := programs.get(name))}

    def _save(self, found: dict[str, Program], listing: str) -> None:
        content = listing_of(found)
        with self._saving:
            for program in dict.fromkeys(found.values()):
                program.save(self._stores)
            for store in self._stores:
                if found and (store.lacks(listing) or store.get(listing) != content):
                    store.put(listing, content)


def listing_name(programs: Programs, launches: Iterable[Launch], target: Target) -> str:
    """Of the entry in a store that says which programs hold these kernels."""
    kernels = {launch.name: (launch.preludes, launch.source) for launch in launches}
    return programs.name_of(repr(kernels), f"listing {code_hash()} {target.build_options}")


def listing_of(holders: Mapping[str, Program]) -> bytes:
    return _as_listing({kernel: program.name for kernel, program in holders.items()})


def _as_listing(names: Mapping[str, str]) -> bytes:
    return json.dumps(names, sort_keys=True).encode()


def _shares(kernels: Sequence[Launch], most: int) -> list[list[Launch]]:
    """About equal ones, by Graham's rule: the longest first, each to the share with the least."""

    def cost(*some: Launch) -> int:
        return sum(KERNEL_COST + len(kernel.source) for kernel in some)

    count = min(most, len(kernels), max(1, cost(*kernels) // PROGRAM_COST))
    shares: list[list[Launch]] = [[] for _ in range(count)]
    for kernel in sorted(kernels, key=cost, reverse=True):
        min(shares, key=lambda share: cost(*share)).append(kernel)
    return shares
