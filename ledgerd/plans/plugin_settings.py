"""Splits a table of `study.toml` into ledgerd's own keys and a plugin's options, and checks both."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import msgspec

from ledgerd.environments.programs import ProgramProblem
from ledgerd.errors import BadInput, KeyPath
from ledgerd.registry import Catalogue, ClassT, described
from ledgerd.study.settings import LATER_HOST_KEYS, GraderSection, HostSection, StudyFile, Table, require_under_setup
from ledgerd.text.toml import belongs_at_top, convert, field_names
from ledgerd_contracts import Options, SetupError

SectionT = TypeVar("SectionT", HostSection, GraderSection)

_NAME = re.compile(r"\w[\w.+ -]{0,63}(?<! )")


def require_name(name: str, key: KeyPath) -> None:
    # Accents typed apart, and the vowels of many scripts, are marks, which `\w` leaves out.
    letters = name[:1] + "".join("a" if unicodedata.category(each)[0] == "M" else each for each in name[1:80])
    if not _NAME.fullmatch(letters):
        message = f"`{name[:80]}` cannot be a name. Use up to 64 letters, digits, spaces and . _ + -"
        raise BadInput(message, key=key)


def split_settings(
    table: Table,
    section: type[SectionT],
    catalogue: Catalogue[ClassT],
    path_of: Callable[[str], KeyPath],
    also_known: Iterable[str] = (),
    version: str | None = None,
) -> tuple[SectionT, ClassT, Options]:
    """`path_of` gives the table in which a key was written."""
    own_keys: list[str] = field_names(section)
    if named := catalogue.classes.get(str(table.get("plugin"))):
        its_own = LATER_HOST_KEYS.intersection(field_names(named.options_type))
        own_keys = [each for each in own_keys if each not in its_own]
    own = {key: value for key, value in table.items() if key in own_keys}
    rest = {key: value for key, value in table.items() if key not in own_keys}
    # With no plugin to own them, other keys are misspellings, perhaps of `plugin` itself.
    settings = _convert(own if "plugin" in own else table, section, path_of, also_known)
    plugin = catalogue.find(settings.plugin, (*path_of("plugin"), "plugin"), version)
    _require_in_place(rest.keys() - field_names(plugin.options_type), path_of)
    return settings, plugin, _convert(rest, plugin.options_type, path_of, [*own_keys, *also_known])


def _require_in_place(unknown_keys: set[str], path_of: Callable[[str], KeyPath]) -> None:
    require_under_setup(unknown_keys, path_of)
    optional_at_top = {each.encode_name for each in msgspec.structs.fields(StudyFile) if not each.required}
    for key in sorted(unknown_keys & optional_at_top):
        raise belongs_at_top((*path_of(key), key))
    for key in sorted(unknown_keys & {*field_names(HostSection)}):
        raise BadInput(f"`{key}` belongs under [host], or in an arm.", key=(*path_of(key), key))


StructT = TypeVar("StructT", HostSection, GraderSection, Options)


def _convert(
    table: Table, kind: type[StructT], path_of: Callable[[str], KeyPath], also_known: Iterable[str]
) -> StructT:
    try:
        return convert(table, kind, (), also_known)
    except BadInput as error:
        # Again under the right path, now that the key at fault is known.
        return convert(table, kind, path_of(error.key[0] if error.key else ""), also_known)


@contextmanager
def setup_errors(plugin: str, path_of: Callable[[str], KeyPath], case: int | None = None) -> Iterator[None]:
    try:
        yield
    except SetupError as error:
        key = (*path_of(error.option or ""), *filter(None, [error.option]))
        raise BadInput(f"{plugin}: {error}", key=key, case=None if error.option else case) from None
    except ProgramProblem as error:
        raise BadInput(f"{plugin}: {error}", code=error.code, key=(*path_of("plugin"), "plugin")) from None
    except Exception as error:
        raise BadInput(f"{plugin} crashed while checking the study: {described(error)}", key=path_of("")) from None
