"""What MLflow's pages say of themselves, to a reader who does not know seqrec."""

EXPERIMENT = """Nightly builds of a model that says which track a listener will play next.

`hit_rate_20` is each run's own, on the plays that its `scored` tag names, so it differs with those.
To compare nights, use `next_day.hit_rate_20`, which a run gets once the next day's logs are in. To
compare two versions on the same plays, run `seqrec score --input LOG --model A --against B`."""

MODEL = """Says which track a listener will play next. A version is one night's model.

The alias `champion` is the live version, and `previous` is where a rollback goes. Moving `champion`
here is a choice that the pipeline keeps. `seqrec serve` answers with it."""

TERMS = """
| Figure | Meaning | On which plays |
|---|---|---|
| `hit_rate_20` | How often the next track was among the 20 recommended. `_low` and `_high` bound \
a 95% interval | Those of the `scored` tag |
| `mrr_20`, `ndcg_20` | The same, with more credit for a higher rank | The same |
| `hit_rate_20_*` | On one kind of track, such as `new` to the listener | The same |
| `skipped_hit_rate_20` | How often a track that was then skipped was recommended. Lower is better \
| The same |
| `compare.*` | The network alone, the served blend, and simple baselines | The same |
| `next_day.*` | The registered model, on later plays. **Compare nights by these** \
| The day of `as_of` |
| `promotion.*` | This model and the champion of then, side by side | Sessions new to both |
| `epoch.*`, `newest_pass.*` | Losses per pass | Older plays and the holdout; the newest plays |
| `funnel.*` | Sessions kept, and dropped by each rule | The whole window |

A *full build* trains from nothing, and is scored on the *holdout*, the newest plays, before it
learns those too. A *warm start* continues from the champion. The *blend* re-ranks the network's
best tracks with counts and the listener's history."""
