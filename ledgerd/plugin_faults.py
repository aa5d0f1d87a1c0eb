"""An exception in a plugin, in words that lead its author to the line."""

import sysconfig
import traceback
from pathlib import Path

_NOT_A_PLUGINS = (str(Path(__file__).parent) + "/", "<")


def described(error: BaseException) -> str:
    """The place is the deepest in the first other file that the daemon called into."""
    frames = [each for each in traceback.extract_tb(error.__traceback__) if _is_a_plugins(each.filename)]
    own = [each for each in frames if each.filename == frames[0].filename]
    place = f" ({'/'.join(Path(own[-1].filename).parts[-2:])}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{place}".encode(errors="backslashreplace").decode()


def _is_a_plugins(file: str) -> bool:
    is_pythons = file.startswith(sysconfig.get_path("stdlib")) and "-packages/" not in file
    return not (
        is_pythons or file.startswith(_NOT_A_PLUGINS) or Path(file).parent.name in ("pluggy", "ledgerd_contracts")
    )
