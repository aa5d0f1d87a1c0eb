"""Tables derived from the entries. They hold nothing of their own and can be emptied at any time."""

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
