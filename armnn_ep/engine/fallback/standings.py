"""Which provider leads at each size of a partition's inputs, and where a race is due."""

from armnn_ep.engine.fallback.race import Race
from armnn_ep.engine.fallback.verdicts import Verdicts
from armnn_ep.runtime.native import library

REVIEW_SECONDS = 4  # to the power of a race's doubts, until it is run again


class Standings:
    def __init__(self, verdicts: Verdicts) -> None:
        self._verdicts = verdicts
        self._reviews: dict[int, float] = {}  # when each race that is in doubt is run again

    def cpu_leads(self, size_class: int) -> bool:
        """By the race at the nearest size. Before any race, the CPU provider is the safe choice."""
        races = self._verdicts.races
        nearest = min(races, key=lambda other: abs(other - size_class), default=None)
        return nearest is None or races[nearest].cpu_wins

    def needs_race(self, size_class: int) -> bool:
        races = self._verdicts.races
        if earlier := races.get(size_class):
            return bool(earlier.doubts) and size_class not in self._reviews
        # More work only widens a device's lead.
        is_won = any(other < size_class and race.is_landslide for other, race in races.items())
        return not is_won or self.cpu_leads(size_class)

    def keep(self, size_class: int, race: Race) -> None:
        if race.doubts:
            self._reviews[size_class] = library.replay_seconds() + REVIEW_SECONDS**race.doubts
        self._verdicts.keep_race(size_class, race)

    def next_review(self) -> float:
        """Its time, or 0 if there is none. Races whose time has come are needed again."""
        now = library.replay_seconds()
        self._reviews = {each: time for each, time in tuple(self._reviews.items()) if time > now}
        return min(self._reviews.values(), default=0)
