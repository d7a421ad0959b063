"""A challenger and the champion, with all that the checks ask about them."""

from dataclasses import dataclass
from functools import cached_property

from seqrec_jobs.config.loading import dotted_keys
from seqrec_jobs.config.recipe import recipe
from seqrec_jobs.config.settings import Settings
from seqrec_jobs.gate.comparison import Comparison, compare, known_to_be_good, new_to_both
from seqrec_jobs.registry.client import Registry, Version
from seqrec_jobs.registry.integrity import is_damaged
from seqrec_jobs.registry.models import open_model, tried
from seqrec_jobs.storage import files
from seqrec_jobs.storage.datasets import Dataset
from seqrec_jobs.storage.facts import DatasetFacts
from seqrec_jobs.storage.profiles import with_profiles
from seqrec_jobs.storage.records import DataCheck, DatasetRecord
from seqrec_jobs.storage.runs import Run
from seqrec_jobs.storage.tables import cache_key
from seqrec_model.recommender import Recommender

RESHAPING = ("input.", "dataset.window_days")
"""Changing these settings changes which plays there are."""


@dataclass(frozen=True)
class Contest:
    """Whatever costs time is worked out when a check first asks for it."""

    run: Run
    registry: Registry
    version: Version
    champion: Version | None

    @cached_property
    def challenger(self) -> Recommender:
        return tried(open_model(self.run.config, self.version.number))

    @cached_property
    def data(self) -> DataCheck:
        return self.run.record(DatasetRecord).check

    @cached_property
    def champion_is_damaged(self) -> bool:
        return self.champion is not None and is_damaged(self.registry, self.champion)

    @cached_property
    def rival(self) -> Version | None:
        """What it is compared with: the champion or, if that is damaged, an earlier one."""
        if not self.champion_is_damaged:
            return self.champion
        return next((v for v in self.registry.served() if not is_damaged(self.registry, v)), None)

    @cached_property
    def rival_model(self) -> Recommender:
        assert self.rival is not None
        return open_model(self.run.config, self.rival.number)

    @cached_property
    def changed_settings(self) -> list[str]:
        """Those of the recipe in which the run differs from the champion."""
        ours = recipe(self.run.settings)
        theirs = recipe(Settings()) | self.champion.recipe if self.champion else ours
        return [key for key in ours | theirs if ours.get(key) != theirs.get(key)]

    @cached_property
    def departures(self) -> list[str]:
        """The differences that need `--promote`: overrides, or any from a person's choice."""
        if self.champion is None:
            return []
        ours, overridden = sources(self.run.settings), dotted_keys(self.run.config.overrides)
        moved = [key for key, value in self.champion.sources.items() if ours[key] != value]
        chosen = self.changed_settings if self.champion.chosen else []
        return [key for key in self.changed_settings + moved if key in {*overridden, *chosen}]

    @cached_property
    def meant_to_differ(self) -> bool:
        """Has a person asked for other plays than the champion's?"""
        reshaped = any(key.startswith(RESHAPING) for key in self.changed_settings)
        return self.run.options.promote or reshaped

    @cached_property
    def listeners_were_forgotten(self) -> bool:
        theirs = self.rival and self.run.store.peek(DatasetFacts, self.rival.dataset)
        return bool(theirs and theirs.facts.forgotten != self._dataset.table.facts.forgotten)

    @cached_property
    def on_new_plays(self) -> dict[str, Comparison]:
        if self.rival is None:
            return {}
        return compare(
            (self.challenger, self.rival_model),
            new_to_both(self._dataset, self.rival),
            ("network", "served"),
            profiles=with_profiles(self.run.store, self.rival.dataset) is not None,
        )

    @cached_property
    def on_good_plays(self) -> dict[str, Comparison]:
        """Without profiles, as those hold these very plays."""
        if self.rival is None:
            return {}
        plays = known_to_be_good(self._dataset, self.rival)
        return compare((self.challenger, self.rival_model), plays, ("served",), profiles=False)

    def figures(self) -> dict[str, float]:
        """Return the hit rates on new plays as metrics, if the checks got as far as scoring."""
        scored: dict[str, Comparison] = vars(self).get("on_new_plays", {})
        return {
            f"promotion.{way}.{side}": float(hits.mean())
            for way, found in scored.items()
            for side, hits in (("challenger", found.challenger), ("champion", found.champion))
        }

    @cached_property
    def _dataset(self) -> Dataset:
        return Dataset.of(self.run)


def sources(settings: Settings) -> dict[str, str]:
    """Hash the settings that say where the input is; a path itself may name a listener."""
    given = {"input.path": settings.input.path, "input.tracks": settings.input.tracks}
    places = {key: path and files.absolute(path) for key, path in given.items()}
    places["input.path"] += settings.input.table
    return {key: cache_key(place) for key, place in places.items()}
