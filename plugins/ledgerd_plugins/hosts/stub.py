"""The `stub` host: no model and no cost, for trying out cases and graders."""

from ledgerd_contracts import Attempt, Evidence, Host, HostClass, Mode, Options, hookimpl


class StubOptions(Options):
    answer: str | None = None  # Without one, it repeats the instructions and the prompt.


class Stub(Host[StubOptions]):
    name = "stub"
    version = "1"
    mode = Mode.STUB
    options_type = StubOptions

    async def run(self, prompt: str, attempt: Attempt) -> Evidence:
        text = self.setup.options.answer
        if text is None:
            text = "\n\n".join(filter(None, [self.setup.instructions, prompt]))
        return Evidence(final_text=text, assistant_texts=(text,))


@hookimpl
def ledgerd_hosts() -> list[HostClass]:
    return [Stub]
