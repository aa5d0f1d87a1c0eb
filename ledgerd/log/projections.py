"""Tables derived from the entries. They hold nothing of their own and `ledgerd rebuild` remakes them."""

import sqlite3


def catch_up(connection: sqlite3.Connection) -> None:
    """Project every entry not yet projected. From empty tables, this rebuilds them."""
    connection.execute(
        """
        INSERT INTO entry_index
        SELECT seq, json_extract(entry, '$.type'), json_extract(entry, '$.body.plan'),
               json_extract(entry, '$.body.attempt')
        FROM entries WHERE seq > (SELECT coalesce(max(seq), -1) FROM entry_index)
        """
    )


def first_wrong(connection: sqlite3.Connection, start: int) -> int | None:
    """The first entry whose projection does not follow from it."""
    (seq,) = connection.execute(
        """
        SELECT min(seq) FROM entries LEFT JOIN entry_index USING (seq)
        WHERE seq >= ? AND (type, plan, attempt) IS NOT (
            json_extract(entry, '$.type'), json_extract(entry, '$.body.plan'), json_extract(entry, '$.body.attempt')
        )
        """,
        (start,),
    ).fetchone()
    return None if seq is None else int(seq)
