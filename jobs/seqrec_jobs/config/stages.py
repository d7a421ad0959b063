"""The stages' names, in order. Light enough for `seqrec --help`."""

from typing import NamedTuple


class Stage(NamedTuple):
    help: str
    on_spark: bool = False


STAGES = {
    "ingest": Stage("Read new and changed input files", on_spark=True),
    "sessionize": Stage("Cut new and changed days into sessions", on_spark=True),
    "dataset": Stage("Filter, count, encode and split the window", on_spark=True),
    "tree": Stage("Build the Huffman tree and the first weights"),
    "train": Stage("Train the network under torchrun"),
    "evaluate": Stage("Fit the blend, score on unseen plays and log to MLflow"),
    "register": Stage("Register the model in MLflow"),
    "promote": Stage("Make it the champion, if it has earned that"),
    "publish": Stage("Write each active listener's next tracks and playlist", on_spark=True),
}
