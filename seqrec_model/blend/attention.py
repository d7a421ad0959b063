"""The network's attention over a listener's earlier plays.

Each play is weighed by its age, and by how like the session it and the plays around it are, going
by the tracks' vectors. The weights add up on the play's track.
"""

import numpy as np

from seqrec_model.blend.names import FromAttention as Attends
from seqrec_model.runtime.arrays import Array, compiled

FEATURES = len(Attends)


@compiled
def attend(cosines: Array, plays: Array, lately: Array, positive: Array) -> Array:
    """Return [tracks, FromAttention].

    `cosines` [tracks, 2] are to the last play and to the session, and `plays` index them.
    """
    sums = np.zeros((len(cosines), FEATURES), np.float32)
    like_last = np.exp(8 * (cosines[:, 0] - 1))
    before, after = np.zeros(len(plays) + 1, np.float32), np.zeros(len(plays) + 1, np.float32)
    for play in range(len(plays)):
        mirror = len(plays) - 1 - play
        before[play + 1] = 0.8 * before[play] + 0.2 * cosines[plays[play], 1]
        after[mirror] = 0.8 * after[mirror + 1] + 0.2 * cosines[plays[mirror], 1]
    for play, track in enumerate(plays):
        row, weight = sums[track], lately[play]
        around = max(before[play] + after[play + 1], 0) / 2
        row[Attends.positive if positive[play] else Attends.negative] += weight / 10
        row[Attends.newest] = max(row[Attends.newest], weight / 10)
        row[Attends.among_similar] += weight * around**4
        if play > 0:
            row[Attends.after_similar] += weight * like_last[plays[play - 1]] / 4
        if play > 1:
            row[Attends.two_after_similar] += weight * like_last[plays[play - 2]] / 4
    return sums
