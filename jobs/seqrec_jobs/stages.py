"""The stages' names, in order. Light enough for `seqrec --help`."""

from typing import NamedTuple


class Stage(NamedTuple):
    package: str
    help: str


STAGES = {
    "ingest": Stage("etl", "Read new and changed input files"),
    "sessionize": Stage("etl", "Cut new and changed days into sessions"),
    "dataset": Stage("etl", "Filter, count, encode and split the window"),
    "tree": Stage("training", "Build the Huffman tree and the first weights"),
    "train": Stage("training", "Train the network under torchrun"),
    "evaluate": Stage("training", "Fit the blend, score on unseen plays and log to MLflow"),
    "register": Stage("training", "Register the model in MLflow"),
    "promote": Stage("training", "Make it the champion, if it has earned that"),
    "publish": Stage("etl", "Write each active listener's next tracks and playlist"),
}
