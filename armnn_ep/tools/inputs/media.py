"""Files that become a tensor only once they are fitted to an input's layout, type and size."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from armnn_ep.ir.errors import InvalidInput
from armnn_ep.ir.graph import Array, DType

Sizes = Sequence[int | None]  # None where the model leaves one open


@dataclass(frozen=True)
class Media(ABC):
    """For one input. A tool that runs the model on one set of inputs takes the first."""

    paths: tuple[Path, ...]
    tell: Callable[[str], None] = lambda _: None  # what was done to one

    noun: ClassVar[str]

    @staticmethod
    @abstractmethod
    def reads(path: Path) -> bool: ...

    @staticmethod
    @abstractmethod
    def suits(sizes: Sizes, dtype: DType | None) -> bool:
        """Whether files that name no input may go to this one."""

    @abstractmethod
    def fitted(self, name: str, sizes: Sizes, dtype: DType | None) -> Array: ...


def each_sample(feeds: Mapping[Any, Any] | None) -> Iterator[tuple[str, dict[Any, Any]]]:
    """The feeds once for each file, with its path. Files for several inputs go in step."""
    feeds = feeds or {}
    sets = {key: value for key, value in feeds.items() if isinstance(value, Media)}
    counts = {len(each.paths) for each in sets.values()} - {1}
    if len(counts) > 1:
        raise InvalidInput("give each input the same number of files, or just one")
    for number in range(max(counts, default=1)):
        paths = {key: each.paths[number % len(each.paths)] for key, each in sets.items()}
        chosen = {key: replace(sets[key], paths=(path,)) for key, path in paths.items()}
        yield ", ".join(map(str, paths.values())), {**feeds, **chosen}
