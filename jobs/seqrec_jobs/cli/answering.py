"""`recommend`, `playlist` and `similar`."""

import csv
import io
import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqrec_jobs.cli.command import Command, Result, model_argument, opened, table
from seqrec_jobs.config.loading import Config
from seqrec_model.errors import SeqrecError

if TYPE_CHECKING:
    from seqrec_model.inference.session import Answer

MARKS = {"skip": "skipped", "like": "liked", "download": "downloaded", "delete": "deleted"}
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def _output_arguments(parser: ArgumentParser) -> None:
    model_argument(parser)
    parser.add_argument("--csv", action="store_true", help="print CSV")


def _session_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "plays", nargs="*", metavar="TRACK", help='an id or "artist - title", oldest first'
    )
    for mark, flag in MARKS.items():
        parser.add_argument(
            f"--{flag}",
            action="append",
            default=[],
            metavar="TRACK",
            help=f"mark a {mark} of one of the tracks, or of one more played after them",
        )
    parser.add_argument("--user", metavar="ID", help="use this listener's profile")
    parser.add_argument("--exclude", action="append", default=[], metavar="TRACK")
    parser.add_argument("--exclude-file", metavar="FILE", help="a tracks file of more to leave out")
    parser.add_argument("--genre", help="only tracks of this genre, at any level")
    parser.add_argument("--max-per-artist", type=int, metavar="N", help="0 for no limit")
    parser.add_argument("--explain", action="store_true", help="give a reason for each track")
    _output_arguments(parser)


def _recommend_arguments(parser: ArgumentParser) -> None:
    _session_arguments(parser)
    parser.add_argument("-k", type=int, default=20, help="how many (default: 20)")
    parser.add_argument("--no-repeats", action="store_true", help="leave out the session's tracks")
    parser.add_argument(
        "--genres", type=int, nargs="?", const=1, metavar="LEVEL", help="answer with genres"
    )
    parser.add_argument("--requests", metavar="FILE", help="JSON Lines; needs --output")
    parser.add_argument("--output", metavar="FILE", help="gets an answer per request")


def _playlist_arguments(parser: ArgumentParser) -> None:
    _session_arguments(parser)
    parser.add_argument("--length", type=int, default=30, help="default: 30")
    parser.add_argument(
        "--seed", type=int, help="draw tracks at random, the same for the same seed"
    )
    parser.add_argument("--temperature", type=float, help="default: 0, the best; with --seed, 0.7")


def _similar_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("track", metavar="TRACK")
    parser.add_argument("-k", type=int, default=20, help="how many (default: 20)")
    _output_arguments(parser)


def _request(config: Config, args: Namespace) -> dict[str, Any]:
    plays: list[dict[str, Any]] = [{"track_id": track} for track in args.plays]
    for flag in MARKS.values():
        for track in vars(args)[flag]:
            if all(play["track_id"] != track for play in plays):
                plays.append({"track_id": track})
            next(play for play in plays[::-1] if play["track_id"] == track)[flag] = True
    exclude = args.exclude
    if args.exclude_file:
        from seqrec_jobs.reading.tracks import read_tracks

        listed = read_tracks(args.exclude_file, config.settings.input, may_be_empty=True)
        exclude = exclude + listed["track_id"].to_pylist()
    filters = {"exclude": exclude, "genre": args.genre, "max_per_artist": args.max_per_artist}
    return {"plays": plays, "user_id": args.user, "explain": args.explain, **filters}


def _recommend(config: Config, args: Namespace) -> Result:
    request: dict[str, Any] = _request(config, args) | {
        "k": args.k,
        "repeats": False if args.no_repeats else None,
    }
    if args.requests or args.output:
        return _in_bulk(config, args, request)
    if args.genres is None:
        return _shown(opened(config, args).answer(request), args)
    return _genres(config, args, request)


def _genres(config: Config, args: Namespace, request: dict[str, Any]) -> Result:
    filters = request["exclude"], args.genre, args.max_per_artist, args.no_repeats, args.explain
    if args.user or args.csv or any(filters):
        raise SeqrecError("--genres goes by the session alone, without --user, --csv or filters.")
    recommender = opened(config, args)
    chances = list(recommender.genres(request["plays"], args.genres).items())[: args.k]
    answer = recommender.recommend(request["plays"], 1)
    text = table([("genre", "score"), *((genre, f"{chance:.4f}") for genre, chance in chances)])
    found = {
        "genres": [{"genre": genre, "score": chance} for genre, chance in chances],
        "unknown_tracks": answer["unknown_tracks"],
        "personalized": answer["personalized"],
        "model_version": answer["model_version"],
    }
    return Result(found, "\n".join([*_notes(answer), text]))


def _in_bulk(config: Config, args: Namespace, defaults: dict[str, Any]) -> Result:
    from tqdm import tqdm

    from seqrec_jobs.reading.requests import read_requests
    from seqrec_jobs.storage import files

    if not (args.requests and args.output) or defaults.pop("plays") or args.genres:
        raise SeqrecError("--requests and --output go together, without tracks or --genres.")
    if Path(args.requests).resolve() == Path(args.output).resolve():
        raise SeqrecError("--output names the requests file, which would be lost.")
    recommender, count = opened(config, args), 0
    requests = (_over(defaults, request) for request in read_requests(args.requests))
    with files.writing(args.output) as stream:
        for answer in tqdm(
            recommender.answer_all(requests, args.k), unit=" requests", leave=False, disable=None
        ):
            stream.write(json.dumps(answer).encode() + b"\n")
            count += 1
    return Result(
        {"answers": count, "output": args.output}, f"Wrote {count:,} answers to {args.output}"
    )


def _over(defaults: dict[str, Any], request: dict[str, Any]) -> dict[str, Any]:
    """A request's own fields win, but what the command line excludes stays excluded."""
    merged = defaults | {name: value for name, value in request.items() if value is not None}
    if isinstance(request.get("exclude"), list):
        merged["exclude"] = request["exclude"] + defaults["exclude"]
    return merged


def _playlist(config: Config, args: Namespace) -> Result:
    usual = 0.0 if args.seed is None else 0.7
    temperature = usual if args.temperature is None else args.temperature
    decoding = {"playlist": True, "k": args.length, "seed": args.seed, "temperature": temperature}
    return _shown(opened(config, args).answer(_request(config, args) | decoding), args)


def _similar(config: Config, args: Namespace) -> Result:
    return _shown(opened(config, args).similar(args.track, args.k), args)


def _shown(answer: "Answer", args: Namespace) -> Result:
    tracks: list[dict[str, Any]] = [
        {"rank": n, **track} for n, track in enumerate(answer["tracks"], 1)
    ]
    labels = [name for name in ("artist", "title") if args.csv or any(name in t for t in tracks)]
    header = ["rank", "track_id", *labels, "score", *["reason"] * vars(args).get("explain", False)]
    rows = [header, *([track.get(name, "") for name in header] for track in tracks)]
    notes = _notes(answer)
    if not args.csv:
        return Result(dict(answer), "\n".join([*notes, table(rows)]))
    for note in notes:
        print(note)  # to standard error, like all but a command's result
    text = io.StringIO()
    csv.writer(text).writerows([map(_inert, row) for row in rows])
    return Result(dict(answer), text.getvalue().removesuffix("\n"))


def _notes(answer: "Answer") -> list[str]:
    notes = [f"Unknown, so skipped: {track!r}" for track in answer["unknown_tracks"]]
    if answer["tracks"] and not answer["personalized"]:
        notes.append(
            "Not personalised: no track is known, or the model is a folder and has no profiles."
        )
    return notes


def _inert(cell: object) -> object:
    """Keep a spreadsheet from running text as a formula."""
    risky = isinstance(cell, str) and (
        cell.startswith(FORMULA_STARTS) or cell.lstrip().startswith(FORMULA_STARTS)
    )
    return f"'{cell}" if risky else cell


COMMANDS = [
    Command(
        "recommend", "Next tracks for one session, or in bulk", _recommend, _recommend_arguments
    ),
    Command("playlist", "A playlist from seed tracks", _playlist, _playlist_arguments),
    Command("similar", "The tracks most like one track", _similar, _similar_arguments),
]
