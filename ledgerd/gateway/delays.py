"""The time that an attempt lost to queues, the cap and failed tries, which is no part of the agent's own."""


class Delays:
    def __init__(self) -> None:
        self._stretches: list[tuple[float, float]] = []
        self._failed_since_s: dict[str, float] = {}  # By the body of a request whose error the agent was given.
        self._longest_answer_s = 0.0

    def note_wait(self, from_s: float, until_s: float) -> None:
        self._stretches.append((from_s, until_s))

    def note_asked(self, body: str, at_s: float) -> None:
        """An agent that asks the very same again has been backing off since it first asked."""
        if (since_s := self._failed_since_s.pop(body, None)) is not None:
            self.note_wait(since_s, at_s)

    def note_error(self, body: str, asked_s: float) -> None:
        self._failed_since_s.setdefault(body, asked_s)

    def note_answer(self, took_s: float) -> None:
        self._longest_answer_s = max(self._longest_answer_s, took_s)

    def own_time_s(self, elapsed_s: float) -> float:
        """Waits that overlap count once. One request's wait never hides the time of another's answer in full."""
        lost_s, reached_s = 0.0, float("-inf")
        for from_s, until_s in sorted(self._stretches):
            lost_s += max(0, until_s - max(from_s, reached_s))
            reached_s = max(reached_s, until_s)
        return max(elapsed_s - lost_s, min(elapsed_s, self._longest_answer_s))
