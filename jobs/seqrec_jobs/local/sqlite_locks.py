"""Let Airflow create backfills on SQLite while its scheduler runs. Importing this turns it on.

Airflow makes each of a backfill's runs inside a savepoint, reading and then writing. SQLite does
not wait for the write lock in a transaction that has already read: it fails at once with "database
is locked". Taking the lock first makes it wait, and makes all the runs appear together.
"""

import sqlite3

from sqlalchemy import Connection, Engine, event


@event.listens_for(Engine, "savepoint")
def take_write_lock(connection: Connection, name: str | None) -> None:
    driver = connection.connection.dbapi_connection
    if isinstance(driver, sqlite3.Connection) and not driver.in_transaction:
        driver.execute("BEGIN IMMEDIATE")
