"""Users' regular expressions. RE2 takes linear time, so no pattern and no text can make one hang."""

import re2

from ledgerd_contracts import SetupError


def search(pattern: str, text: str, ignore_case: bool = False) -> bool:
    settings = re2.Options()
    settings.case_sensitive, settings.log_errors = not ignore_case, False
    return re2.search(pattern, text.encode(errors="replace").decode(), settings) is not None


def require_valid(pattern: str, source: str, option: str | None) -> None:
    try:
        search(pattern, "")
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        advice = "Patterns use RE2 syntax, which has no look-around or back-references."
        raise SetupError(f"{source} is not a valid pattern ({cause}). {advice}", option) from None
