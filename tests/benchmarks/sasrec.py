"""Print the training events per second of RecTools' SASRec on a file of sessions.

It runs in an environment of its own, so it imports nothing of ours. Arguments: the file and the
number of tracks. It has our width and depth, and only its steps are timed.
"""

import sys
import time

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pytorch_lightning import Callback, Trainer
from rectools.dataset import Dataset
from rectools.models import SASRecModel

PLAYS, WARM_UP, STEPS = 50, 2, 10


ends, events = [], []  # not in the callback, which RecTools copies


class Clock(Callback):
    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        ends.append(time.perf_counter())
        events.append(int((batch["y"] != 0).sum()))


def interactions(path, tracks):
    """RecTools knows only tracks that were played, so those that were not get sessions too."""
    lists = pq.read_table(path)["tracks"].combine_chunks()
    played, sessions = lists.flatten().to_numpy(), pc.list_parent_indices(lists).to_numpy()
    others = np.setdiff1d(np.arange(tracks), played)
    length = round(len(played) / len(lists))
    columns = {
        "user_id": np.append(sessions, len(lists) + np.arange(len(others)) // length),
        "item_id": np.append(played, others),
    }
    order = np.arange(len(played) + len(others))
    return pd.DataFrame(columns | {"weight": 1, "datetime": pd.to_datetime(order, unit="s")})


SASRecModel(
    n_blocks=2,
    n_factors=128,
    session_max_len=PLAYS - 1,
    loss="sampled_softmax",
    n_negatives=16,  # per target; more would slow it down
    batch_size=256,
    get_trainer_func=lambda: Trainer(
        max_steps=WARM_UP + STEPS,
        callbacks=[Clock()],
        devices=1,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    ),
).fit(Dataset.construct(interactions(sys.argv[1], int(sys.argv[2]))))
print(sum(events[WARM_UP:]) / (ends[-1] - ends[WARM_UP - 1]))
