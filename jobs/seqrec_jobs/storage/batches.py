"""The batches that `publish` has written, and changes to them."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqrec_jobs.config.loading import Config
from seqrec_jobs.storage import files, schemas
from seqrec_jobs.storage.records import PublishRecord
from seqrec_jobs.storage.tables import Store
from seqrec_model.runtime.arrays import offsets_of

NAME = re.compile(r"\d{4}-\d\d-\d\d-v\d+")


def batches(config: Config) -> list[str]:
    """Return the batches under `publish.path`, and beside any that a run has recorded."""
    runs = f"{Store.of(config).root}/runs"
    places = {files.absolute(path) for path in [config.settings.publish.path] if path}
    for run in files.entries(runs):
        if content := files.read_bytes(f"{runs}/{run.base_name}/{PublishRecord.stage}.json"):
            places.add(PublishRecord.model_validate_json(content).folder.rpartition("/")[0])
    return [
        f"{place}/{entry.base_name}"
        for place in sorted(places)
        for entry in files.entries(place)
        if NAME.fullmatch(entry.base_name)
    ]


def rewrite(batch: str, change: Callable[[pa.Table], pa.Table]) -> bool:
    """Replace, each in one step, the files that `change` alters. Return whether there were any."""
    changed = False
    for entry in files.entries(batch):
        if entry.extension == "parquet":
            before = files.open_parquet(f"{batch}/{entry.base_name}").read().cast(schemas.PUBLISHED)
            if not (after := change(before)).equals(before):
                files.write_parquet(f"{batch}/{entry.base_name}", after)
                changed = True
    return changed


def without_tracks(ids: pa.Array, rows: pa.Table) -> pa.Table:
    for name in ("tracks", "playlist"):
        lists = rows[name].combine_chunks()
        kept = pc.invert(pc.is_in(lists.flatten().field("track_id"), ids))
        offsets = offsets_of(np.array(kept))[offsets_of(lists.value_lengths().to_numpy())]
        column = pa.ListArray.from_arrays(offsets, lists.flatten().filter(kept))
        rows = rows.set_column(rows.schema.get_field_index(name), name, column)
    return rows
