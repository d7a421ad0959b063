"""Errors that a user can put right."""


class SeqrecError(Exception):
    """A mistake in input, settings or state. The message says what, where and what to do next."""


class TransientError(SeqrecError):
    """A fault of the machines, which the same work may not meet again."""


class RequestError(SeqrecError):
    """A request that cannot be answered as it stands."""
