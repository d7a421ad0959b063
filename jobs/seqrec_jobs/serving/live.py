"""The model that answers now, and the following of an alias to the next one."""

import logging
import time
from pathlib import Path

from seqrec_jobs.config.loading import Config
from seqrec_jobs.config.passwords import redact
from seqrec_jobs.registry.failures import explained
from seqrec_jobs.registry.models import open_model, tried
from seqrec_model.recommender import Recommender

log = logging.getLogger("seqrec")
LOOK_SECONDS, RETRY_SECONDS = 5, 45


class Live:
    """`recommender` is replaced in one step, so a request that holds the old one ends with it."""

    def __init__(self, config: Config, name: str) -> None:
        self.config, self.name = config, name
        self.recommender = self._loaded(name)
        self.problem = ""
        """Why it could not follow the alias when it last looked."""
        self._refused = 0, 0.0
        """A version that failed, and when to try it again."""

    def look(self) -> None:
        """Move to the version that the alias names now, if that loads and answers."""
        if "/" in self.name or self.name.isdecimal():
            return
        from seqrec_jobs.registry.client import Registry

        try:
            with explained(self.config):
                wanted = Registry(self.config, create=False, guest=True).get(self.name).number
            if wanted != self.recommender.version:
                if wanted == self._refused[0] and time.monotonic() < self._refused[1]:
                    return
                self._refused = wanted, time.monotonic() + RETRY_SECONDS
                self.recommender, self._refused = self._loaded(str(wanted)), (0, 0.0)
                log.info("Now serving version %s", wanted)
            self.problem = ""
        except Exception as error:  # whatever it is, the old model goes on
            problem = redact(str(error)) or type(error).__name__
            if problem != self.problem:
                log.warning("Still serving version %s. %s", self.recommender.version, problem)
            self.problem = problem

    def _loaded(self, name: str) -> Recommender:
        """Ask once in each way, so that no client waits for a kernel to be compiled."""
        recommender = tried(
            open_model(self.config, Path(name) if "/" in name else name, guest=True)
        )
        model = recommender.model
        [track] = model.catalogue.texts["track_id"][model.counts.popular[:1]]
        plays = [track, {"track_id": track, "skipped": True}]
        profile = {"track_ids": [track], "feedback": [0], "age_minutes": [0]}
        recommender.playlist(plays, 2, profile=profile, explain=True)  # type: ignore[arg-type]
        recommender.recommend([], user_id="")  # fails if its profiles are gone
        recommender.similar(track, 1)
        return recommender
