"""How many of an artist's tracks reach the top ten after each kind of feedback on that artist.

It uses the models that `accuracy` left. Arguments: their names.
"""

import sys

import numpy as np

import seqrec
from seqrec_model.evaluation.obedience import ORDER, pulls, well_played_pairs
from tests.benchmarks.measuring import WORK, report

if __name__ == "__main__":
    for name in sys.argv[1:] or ["listens"]:
        recommender = seqrec.load(home=WORK / name)
        for plays, counts in pulls(recommender, well_played_pairs(recommender.model, 150)).items():
            means, wrong = dict(zip(ORDER, counts.mean(0), strict=True)), np.diff(counts) > 0
            report(f"{name}, {plays} plays", **means, pairs_out_of_order=wrong.any(1).sum())
