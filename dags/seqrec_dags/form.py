"""The trigger form, and the command-line arguments that a run's answers become.

Answers are only ever items of an argument list: no shell or template sees them.
"""

from dataclasses import dataclass
from datetime import UTC, date
from typing import Self

from airflow.sdk import Context, Param
from airflow.sdk.exceptions import AirflowFailException

from seqrec_jobs.config.loading import dotted_keys
from seqrec_jobs.config.schedule import FIXED
from seqrec_model.errors import SeqrecError

NO_DATE = 'Each run of a backfill has its own date. Leave "As of" empty.'


def fields() -> dict[str, Param]:
    return {
        "as_of": Param(
            None,
            type=["null", "string"],
            format="date",
            title="As of",
            description="Learn from plays before this date, 00:00 UTC. Empty: the run's own date. "
            "Not for a backfill.",
        ),
        "overrides": Param(
            None,
            type=["null", "array"],
            items={"type": "string"},
            title="Setting overrides",
            description="One key=value per line, such as model.layers=1.",
        ),
        "promote": Param(
            False,
            type="boolean",
            title="May become champion with overrides",
            description="Otherwise a model whose overrides or input differ from the champion's is "
            "only registered. It must still be no worse.",
        ),
        "reprocess": Param(
            False,
            type="boolean",
            title="Read the logs again",
            description="Redo ingest and sessionize even where the input has not changed.",
        ),
        "train": Param(
            "last",
            enum=["last", "all", "none"],
            title="Dates that train",
            description="Of a backfill: its last date or all. With none, only tables are updated.",
        ),
    }


@dataclass(frozen=True)
class RunForm:
    """What one run of the DAG is asked to do."""

    run_id: str
    run_type: str
    as_of: date
    overrides: tuple[str, ...] = ()
    promote: bool = False
    reprocess: bool = False
    train: str = "last"

    @classmethod
    def of(cls, context: Context) -> Self:
        run, answers = context["dag_run"], context["params"]
        as_of = (run.logical_date or run.run_after).astimezone(UTC).date()
        if answers["as_of"] and run.run_type == "backfill":
            raise AirflowFailException(NO_DATE)
        if answers["as_of"]:
            as_of = date.fromisoformat(answers["as_of"])
        overrides = tuple(line.strip() for line in answers["overrides"] or () if line.strip())
        try:
            keys = dotted_keys(overrides)
        except SeqrecError as error:
            raise AirflowFailException(str(error)) from None
        for key in sorted(keys):
            if key.startswith(FIXED):
                raise AirflowFailException(f"One run cannot change {key}. Edit the settings file.")
        return cls(
            run.run_id,
            run.run_type,
            as_of,
            overrides,
            answers["promote"],
            answers["reprocess"],
            answers["train"],
        )

    def arguments(self, command: str) -> list[str]:
        """Return what follows `seqrec COMMAND` for this run."""
        overrides = [f"--set={override}" for override in self.overrides]
        if command == "settings":
            return overrides
        if command == "wait":
            return [f"--as-of={self.as_of}", *overrides]
        flags = {
            "--reprocess": self.reprocess and command in ("ingest", "sessionize"),
            "--promote": self.promote and command == "promote",
        }
        wanted = [flag for flag, on in flags.items() if on]
        return [f"--as-of={self.as_of}", f"--run-id={self.run_id}", *overrides, *wanted]
