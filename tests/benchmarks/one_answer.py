"""Time answers in Python by the public API alone, so that any version's code can run this.

Arguments: a home, and a file to write the requests to. It prints its figures as JSON.
"""

import json
import statistics
import sys
import time
from pathlib import Path

import torch

import seqrec


def median_ms(work, items):
    times = []
    for item in items:
        start = time.perf_counter()
        work(item)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def as_published(row):
    session = model.session(profile=row)
    session.play(*row["track_ids"][-20:])
    return session.recommend(20), session.playlist(30)


torch.set_num_threads(1)
model = seqrec.load(home=sys.argv[1])
assert model.model.ranker is not None
rows = list(filter(None, (model.profiles(f"u{number}") for number in range(1000))))
requests = [  # far more listeners than the cache holds
    {"user_id": row["user_id"], "plays": row["track_ids"][-1 - number % 20 :]}
    for number, row in enumerate(rows)
]
Path(sys.argv[2]).write_text(json.dumps([requests, rows]))
median_ms(model.answer, requests)  # brings the mapped pages in
table = torch.randn(model.model.network.embedding.weight.shape)
figures = {
    "tracks": len(table),
    "answer_ms": median_ms(model.answer, requests),
    "catalogue_ms": median_ms(lambda state: (table @ state).topk(20), table[:20]),
    "publish_ms": median_ms(as_published, rows[:60]),
}
print(json.dumps(figures))
