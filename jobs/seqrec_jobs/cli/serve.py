"""`serve` and `export`."""

from argparse import ArgumentParser, Namespace

from seqrec_jobs.cli.command import Command, Result, model_argument, opened, without_spark
from seqrec_jobs.config.loading import Config
from seqrec_model.errors import SeqrecError


def _serve_arguments(parser: ArgumentParser) -> None:
    model_argument(parser)
    parser.add_argument("--port", type=int, default=8000, metavar="N", help="default: 8000")
    parser.add_argument("--host", default="127.0.0.1", help="any but loopback needs $SEQREC_TOKEN")
    parser.add_argument("--workers", type=int, default=1, metavar="N", help="each can use one core")


def _serve(config: Config, args: Namespace) -> Result:
    if not (1 <= args.workers <= 256 and 1 <= args.port <= 65_535):
        raise SeqrecError("--workers is from 1 to 256, and --port from 1 to 65535.")
    without_spark()
    import torch

    from seqrec_jobs.serving.server import serve

    torch.set_num_threads(1)
    serve(config, args.model, args.host, args.port, args.workers)
    return Result({"stopped": True}, "Stopped.")


def _export_arguments(parser: ArgumentParser) -> None:
    model_argument(parser)
    parser.add_argument("--output", required=True, metavar="FILE", help="Parquet")


def _export(config: Config, args: Namespace) -> Result:
    from seqrec_jobs.storage.vectors import write_vectors

    recommender = opened(config, args)
    tracks, version = write_vectors(recommender, args.output), recommender.version
    data = {"tracks": tracks, "output": args.output, "model_version": version}
    return Result(data, f"Wrote the vectors of {tracks:,} tracks to {args.output}")


COMMANDS = [
    Command("serve", "Answer over HTTP, following the champion", _serve, _serve_arguments),
    Command("export", "Write every track's vector, for an ANN index", _export, _export_arguments),
]
