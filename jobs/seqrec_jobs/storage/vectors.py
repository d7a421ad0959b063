"""Every track's vector, as Parquet."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from seqrec_jobs.storage import files
from seqrec_model.recommender import Recommender
from seqrec_model.runtime.arrays import chunks


def write_vectors(recommender: Recommender, address: str) -> int:
    """They have length 1, so an inner product is the cosine that `similar` ranks by."""
    model, offered = recommender.model, recommender.offered()
    width, count = model.vectors.trained.shape[1], len(model.catalogue)
    schema = pa.schema(
        {"track_id": pa.string(), "vector": pa.list_(pa.float32(), width), "available": pa.bool_()},
        metadata={"seqrec.model_version": str(recommender.version)},
    )
    with (
        files.writing(address) as stream,
        pq.ParquetWriter(stream, schema, use_dictionary=False) as writer,
    ):
        for rows in chunks(count):
            vectors = model.vectors.units(np.arange(rows.start, rows.stop))
            lists = pa.FixedSizeListArray.from_arrays(vectors.ravel(), width)
            columns = model.catalogue.labels["track_id"][rows], lists, offered[rows]
            writer.write_table(pa.table(list(columns), schema=schema))
    return count
