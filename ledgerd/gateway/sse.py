"""Server-sent events, read as they arrive."""


class EventStream:
    def __init__(self) -> None:
        self._data: list[bytes] = []

    def feed(self, lines: bytes) -> list[bytes]:
        """Take whole lines, and give the data of each event that they complete."""
        events = []
        for line in lines.splitlines():
            if line.startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" "))
            elif not line:
                events += self.finish()
        return events

    def finish(self) -> list[bytes]:
        """Some servers leave out the last blank line."""
        data, self._data = b"\n".join(self._data), []
        return [data] if data else []
