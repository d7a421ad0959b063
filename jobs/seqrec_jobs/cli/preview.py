"""Commands."""

from seqrec_jobs.cli.command import Command

COMMANDS: list[Command] = []
