"""The grader `plugin-name`: the answer must be short."""

from ledgerd_contracts import Case, Evidence, Grade, Grader, GraderClass, Options, Outcome, SetupError, hookimpl

LEDGERD_API_VERSION = 1


class PluginClassOptions(Options):
    """Further keys of [graders.NAME] in study.toml."""

    max_words: int = 50


class PluginClass(Grader[PluginClassOptions]):
    name = "plugin-name"
    version = "1"  # Frozen in each plan. Change it when any grade could change.
    options_type = PluginClassOptions

    def check(self, case: Case) -> None:
        if self.options.max_words < 1:
            raise SetupError("`max_words` must be at least 1.", "max_words")

    def grade(self, case: Case, evidence: Evidence) -> Grade:
        words = len(evidence.final_text.split())
        outcome = Outcome.PASS if 0 < words <= self.options.max_words else Outcome.FAIL
        return Grade(outcome, f"The answer has {words} words.", {"words": words})


@hookimpl
def ledgerd_graders() -> list[GraderClass]:
    return [PluginClass]
