"""Open what the `dataset` stage wrote as the model's own types."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqrec_jobs.storage import files
from seqrec_jobs.storage.columns import part_name, to_columns
from seqrec_jobs.storage.facts import DatasetFacts, WeekFacts
from seqrec_jobs.storage.profiles import Profiles
from seqrec_jobs.storage.records import DatasetRecord
from seqrec_jobs.storage.runs import Run
from seqrec_jobs.storage.schemas import CATALOGUE, TRACKS
from seqrec_jobs.storage.tables import Table
from seqrec_model.data.catalogue import Catalogue
from seqrec_model.data.counts import TOTALS, Counts
from seqrec_model.data.neighbours import Neighbours
from seqrec_model.data.sessions import Sessions
from seqrec_model.data.vocabulary import Vocabulary
from seqrec_model.evaluation.cases import Holdout
from seqrec_model.inference.bundle import About, Bundle
from seqrec_model.network.network import Network
from seqrec_model.runtime.arrays import Array


@dataclass(frozen=True)
class Dataset:
    """A `period` is `older`, the plays before the holdout, or `all`."""

    run: Run
    table: Table[DatasetFacts]

    @classmethod
    def of(cls, run: Run) -> "Dataset":
        return cls(run, run.store.get(DatasetFacts, run.record(DatasetRecord).cache_key))

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue.of(self._tracks("key", *TRACKS.names))

    @cached_property
    def keys(self) -> Vocabulary:
        """The catalogue's, without its labels."""
        return Vocabulary(self._tracks("key")["key"].to_numpy())

    def sequences(self, subset: str) -> list[Path]:
        """Return local files of the `older` or the `fresh` kept sessions."""
        store = self.run.store
        weeks = [store.get(WeekFacts, key) for key in self.table.facts.weeks]
        folders = [store.local(table, f"sequences/{subset}") for table in weeks]
        folders = folders or [store.local(self.table, f"sequences/{subset}")]
        return [path for folder in folders for path in sorted(folder.glob("*.parquet"))]

    def model(self, network: Network, period: str) -> Bundle:
        """Put a network together with the counts of the plays that it was trained on."""
        settings, catalogue, totals = self.run.settings, self.catalogue, self._totals(period)
        listed = self._tracks("listed")
        if listed.num_columns:  # a track that only later logs name was not known in this period
            known = listed["listed"].to_numpy() | (totals["plays"] > 0)
            catalogue = replace(catalogue, available=catalogue.available & known)
        about = About(str(self.run.as_of), settings.blend.network, settings.feedback.listen_seconds)
        return Bundle.of(
            network, catalogue, Counts.of(totals, catalogue), self.neighbours(period), about
        )

    def vocabulary(self, period: str) -> tuple[Vocabulary, Array]:
        """Return the network's tracks and their popularity: positive kept plays, plus one."""
        names = "key", f"{period}.kept", f"{period}.kept_positive"
        keys, kept, positive = to_columns(self._tracks(*names)).values()
        enough = kept >= self.run.settings.dataset.min_track_plays
        return Vocabulary(keys[enough]), positive[enough].astype(np.int64) + 1

    def neighbours(self, period: str) -> Neighbours:
        kind = "arrow" if self.table.facts.weeks else "parquet"
        return Neighbours.from_arrow(self._whole(f"neighbours/{period}", kind))

    def counts(self, period: str) -> Counts:
        return Counts.of(self._totals(period), self.catalogue)

    def profiles(self, period: str) -> Profiles:
        return Profiles(self.table, period)

    def cases(self, name: str) -> Holdout:
        """Return the sessions of the `holdout`, or of the `sample` kept back for promotion."""
        table = self._whole(f"cases/{name}", "parquet")
        opens = table["opens"].to_numpy() if "opens" in table.column_names else None
        return Holdout(Sessions.from_arrow(table), table["user_id"].to_pylist(), opens)

    def _totals(self, period: str) -> dict[str, Array]:
        columns = self._tracks(*(f"{period}.{name}" for name in TOTALS))
        return to_columns(columns.rename_columns(TOTALS))

    def _tracks(self, *columns: str) -> pa.Table:
        """Read those of the columns that the table has."""
        file = files.open_parquet(self.table.file(CATALOGUE))
        return file.read([name for name in columns if name in file.schema_arrow.names])

    def _whole(self, folder: str, kind: str) -> pa.Table:
        parts = range(self.table.facts.parts)
        addresses = [self.table.file(f"{folder}/{part_name(part, kind)}") for part in parts]
        return pa.concat_tables(
            files.read_arrow(a) if kind == "arrow" else files.open_parquet(a).read()
            for a in addresses
        )
