"""Do playlists on `radio` stay in their seed's top-level genre, with no genre filter?"""

import shutil

import seqrec
from tests import running
from tests.benchmarks.measuring import WORK, real_data

home, radio = WORK / "radio", real_data() / "radio"
shutil.rmtree(home, ignore_errors=True)
running.seqrec(
    "run", "--home", home, "--input", radio / "listens.parquet", "--tracks", radio / "tracks.csv"
)
recommender = seqrec.load(home=home)
rows = recommender.model.catalogue.labels.take(recommender.model.counts.popular).to_pylist()
genres = {row["track_id"]: row["genre_1"] for row in rows}


def share(playlist, genre):
    found = [genres[track["track_id"]] for track in playlist["tracks"]]
    return f"{found.count(genre)} of {len(found)} ({found.count(None)} untagged)"


for style in ("hip hop", "country", "classic rock"):
    for seed in [row for row in rows if style in row.values()][:2]:  # the most played
        playlist, genre = recommender.playlist([seed["track_id"]]), seed["genre_1"]
        print(f"{style}: {seed['artist']} - {seed['title']}")
        print(f"  in {genre}: {share(playlist, genre)}")
        print(f"  of the popular tracks: {share(recommender.playlist([]), genre)}")
        print("  " + "; ".join("{artist} - {title}".format(**t) for t in playlist["tracks"]))
