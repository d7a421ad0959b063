"""`input.where`: keep the rows for which a SQL condition on the source's columns is true."""

import re
from dataclasses import replace

import duckdb

from seqrec_jobs.config.names import fold
from seqrec_jobs.reading.block import LEFT_OUT
from seqrec_jobs.reading.tables import Relation
from seqrec_jobs.reading.values import Column, literal
from seqrec_model.errors import SeqrecError

QUOTED_TEXT = re.compile(r"'(?:[^']|'')*'")
NAME = re.compile(r'"((?:[^"]|"")+)"|(\w+)')


def names_in(where: str) -> set[str]:
    return {fold(a or b) for a, b in NAME.findall(QUOTED_TEXT.sub("", where))} - {""}


def keeping(
    connection: duckdb.DuckDBPyConnection, table: Relation, where: str, folders: list[Column]
) -> Relation:
    """The other rows stay, with a fault, so that they are counted."""
    try:
        condition = str(duckdb.SQLExpression(where))  # one expression, in DuckDB's own spelling
    except duckdb.Error as error:
        raise SeqrecError(f"input.where is not a SQL condition: {error}") from None
    parsed = connection.execute("SELECT json_serialize_sql(?)", [f"SELECT {condition}"]).fetchall()
    if '"class":"SUBQUERY"' in parsed[0][0]:
        raise SeqrecError("input.where is about one row, so it cannot hold a subquery.")
    used = [c for c in (*table.columns, *folders) if fold(c.name) in names_in(where)]
    named = "".join(f", {_value(c)} AS {_quoted(c.name)}" for c in used)
    fault = f"coalesce(fault, CASE WHEN ({condition}) IS NOT true THEN {literal(LEFT_OUT)} END)"
    source = f"SELECT * REPLACE ({fault} AS fault) FROM (SELECT *{named} FROM ({table.source}))"
    try:
        connection.sql(source)
    except duckdb.BinderException as error:
        raise SeqrecError(
            f"input.where does not fit the input: {str(error).splitlines()[0]} The values of text "
            "files and folders are text, so compare TRY_CAST(NAME AS DOUBLE) with a number."
        ) from None
    return replace(table, source=source)


def _value(column: Column) -> str:
    """Empty text is null, as CSV cannot tell them apart."""
    return f"nullif({column.sql}, '')" if column.type == "varchar" else column.sql


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
