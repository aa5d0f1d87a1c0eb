"""What outsiders can rely on, as facts about each name.

A fact may not go away. One that starts with "requires" is a duty of the outsider: it may go, but none may be added.

To pin a release: python -m tests.support.surface > tests/fixtures/RELEASE/surface.txt
"""

import ast
import enum
import inspect
import json
import pkgutil
import typing
from importlib import import_module
from importlib.metadata import distribution

import msgspec
import typer

import ledgerd_contracts
import trialctl
from ledgerd import cli, errors, schemas
from ledgerd.config import Config
from ledgerd.conformance import pytest_plugin
from ledgerd.registry import OWN_DISTRIBUTION, Registry
from trialctl import main

DUTY = "requires "
OWN_PACKAGES = ("ledgerd", "trialctl")
FACADES = ("trialctl", "ledgerd_contracts", "ledgerd_plugins.shell", "ledgerd_plugins.trace_contracts")


def surface(pinned=()):
    found = {}
    for owner, facts in (*_python(pinned), *_commands(), *_json(), *_plugins()):
        found.setdefault(owner, {}).update(dict.fromkeys(fact.replace("; ", ";") for fact in facts))
    return {owner: list(facts) for owner, facts in found.items()}


def breaks(then, now):
    found = [f"{owner} is gone" for owner in then if owner not in now]
    for owner in (each for each in then if each in now):
        lost = [fact for fact in then[owner] if fact not in now[owner] and not fact.startswith(DUTY)]
        added = [fact for fact in now[owner] if fact not in then[owner] and fact.startswith(DUTY)]
        found += [f"{owner} lost `{fact}`" for fact in lost] + [f"{owner} now {fact}" for fact in added]
    return found


def as_text(facts):
    return "".join(f"{owner}: {'; '.join(facts[owner])}".rstrip() + "\n" for owner in sorted(facts))


def from_text(text):
    lines = (line.partition(":") for line in text.splitlines())
    return {owner: facts.strip().split("; ") if facts else [] for owner, _, facts in lines}


def _python(pinned):
    for each in pkgutil.iter_modules(ledgerd_contracts.__path__, "ledgerd_contracts."):
        module = import_module(each.name)
        for name in _public_names(module, f"python {each.name}", pinned):
            yield from python_facts(f"python {each.name}.{name}", getattr(module, name))
    for module in map(import_module, FACADES):
        yield f"python {module.__name__}", module.__all__
        for name in module.__all__ if module is not ledgerd_contracts else ():
            yield from python_facts(f"python {module.__name__}.{name}", getattr(module, name))
    for name, error in vars(errors).items():
        if isinstance(error, type) and issubclass(error, trialctl.Problem) and error is not trialctl.Problem:
            yield f"error {name}", [f"exit {error.exit_code}", f"HTTP {error.http_status}", error.default_code]
    for name, hook in vars(ledgerd_contracts.hooks).items():
        if hasattr(hook, "ledgerd_spec"):
            yield f"hook {name}", _parameters(hook)
    yield "pytest", [each.value for each in distribution(OWN_DISTRIBUTION).entry_points.select(group="pytest11")]
    yield "pytest ledgerd_conformance", _parameters(inspect.unwrap(pytest_plugin.ledgerd_conformance)())


def _public_names(module, owner, pinned):
    """Those that it defines. A pinned name that has moved may stay as an import."""
    statements = ast.parse(inspect.getsource(module)).body
    imports = (each for each in statements if isinstance(each, ast.Import | ast.ImportFrom))
    imported = {alias.asname or alias.name for each in imports for alias in each.names}
    return [name for name in vars(module) if name[0] != "_" and (name not in imported or f"{owner}.{name}" in pinned)]


def python_facts(owner, value):
    if inspect.isfunction(value):
        yield owner, _parameters(value)
    elif isinstance(value, enum.EnumType):
        yield owner, [f"{name}={each.value}" for name, each in value.__members__.items()]
    elif isinstance(value, type) and value.__module__.startswith(OWN_PACKAGES):
        yield from _class_facts(owner, value)
    else:
        # Limits and the versions of rules may rise.
        is_fixed = owner.endswith(".API_VERSION") or (isinstance(value, str) and not owner.endswith("_VERSION"))
        yield owner, [repr(value)] if is_fixed else []


def _class_facts(owner, kind):
    own = [each for each in kind.__mro__ if each.__module__.startswith(OWN_PACKAGES)]
    facts = [f"is {each.__name__}" for each in kind.__mro__[1:] if each in own or issubclass(each, Exception)]
    is_struct, is_protocol = issubclass(kind, msgspec.Struct), getattr(kind, "_is_protocol", False)
    if is_struct or (inspect.isfunction(kind.__init__) and not is_protocol):
        facts += _parameters(kind)
    facts += [DUTY + name for name in sorted(getattr(kind, "__abstractmethods__", ()))]
    annotations = {name: hint for each in own for name, hint in inspect.get_annotations(each).items()}
    facts += [DUTY + name for name, hint in annotations.items() if "ClassVar" in str(hint) and not hasattr(kind, name)]
    for name in sorted({name for each in own for name in vars(each) if name[0] != "_"}):
        member = getattr(kind, name)
        if inspect.isfunction(member) or inspect.ismethod(member):
            yield f"{owner}.{name}()", _parameters(member)
        elif isinstance(member, property):
            facts.append(f".{name}")
        elif not inspect.ismemberdescriptor(member):
            facts.append(f".{name}={_shown(member)}")
    yield owner, facts


def _parameters(function):
    """As `name@position`, and `name=default` or `requires name`."""
    facts = ["async"] * inspect.iscoroutinefunction(function)
    defaults = {}
    if isinstance(function, msgspec.StructMeta):
        made = (each for each in msgspec.structs.fields(function) if each.default_factory is not msgspec.NODEFAULT)
        defaults = {each.name: each.default_factory() for each in made}
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for position, each in enumerate(parameters):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            facts.append("*" if each.kind is each.VAR_POSITIONAL else "**")
            continue
        facts.append(each.name if each.kind is each.KEYWORD_ONLY else f"{each.name}@{position}")
        default = defaults.get(each.name, each.default)
        facts.append(DUTY + each.name if default is each.empty else f"{each.name}={_shown(default)}")
    return facts


def _shown(value):
    """The same in every process, and after a record gains a field."""
    if isinstance(value, enum.Enum):
        return repr(value.value)
    if value is None or isinstance(value, str | bytes | int | float | tuple | list | dict):
        return repr(value)
    return getattr(value, "__name__", None) or f"{type(value).__name__}()"


def _commands():
    for name, app in (("trialctl", main.app), ("ledgerd", cli.app)):
        yield from command_facts(f"command {name}", typer.main.get_command(app))


def command_facts(owner, command):
    facts, position = [], 0
    hints = typing.get_type_hints(inspect.unwrap(command.callback)) if command.callback else {}
    for each in command.params:
        names = [*each.opts, *each.secondary_opts]
        if each.param_type_name == "argument":
            position += 1
            names = [f"argument {position}"]
        takes_value = each.param_type_name == "option" and not each.is_flag
        facts += [name + " VALUE" * takes_value for name in names]
        facts += [f"{names[0]} {choice}" for choice in _choices(hints.get(each.name))]
        facts += [f"{names[0]} repeats"] * (each.multiple or each.nargs == -1)
        if each.required:
            facts.append(DUTY + names[0])
        elif each.default is not None and each.default is not False:
            facts.append(f"{names[0]}={_shown(each.default)}")
    yield owner, facts
    for name, inner in getattr(command, "commands", {}).items():
        yield from command_facts(f"{owner} {name}", inner)


def _choices(hint):
    if isinstance(hint, enum.EnumType):
        return [each.value for each in hint]
    inner = typing.get_args(hint)
    return inner if typing.get_origin(hint) is typing.Literal else [one for each in inner for one in _choices(each)]


def _json():
    files = {name: json.loads(text) for name, text in schemas.generated().items()}
    api = files.pop("openapi.json")
    definitions, sent = api["components"]["schemas"], set()
    for path, operations in api["paths"].items():
        for method, operation in operations.items():
            yield f"route {method.upper()} {path}", _route_facts(operation)
            _collect_references(operation.get("requestBody"), definitions, sent)
    for name, schema in definitions.items():
        yield f"json {name}", schema_facts(schema, is_input=name in sent)
    for file, document in files.items():
        name = file.removeprefix("schemas/").partition(".")[0]
        group = "study.toml" if name == "study" else "json"
        yield f"schema {name}", schema_facts(document)
        for title, schema in document["$defs"].items():
            yield f"{group} {title}", schema_facts(schema, is_input=name != "report")
    # Users write the tables' keys, and never the names of the classes behind them.
    settings = json.loads(json.dumps(msgspec.json.schema(Config)).replace("Toolchain", "Environment"))
    for title, schema in settings["$defs"].items():
        yield f"ledgerd.toml {title}", schema_facts(schema)


def _collect_references(node, definitions, found):
    if isinstance(node, dict) and "$ref" in node and (name := node["$ref"].rpartition("/")[2]) not in found:
        found.add(name)
        _collect_references(definitions[name], definitions, found)
    for inner in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        _collect_references(inner, definitions, found)


def _route_facts(operation):
    facts = [f"role {each}" for each in operation.get("x-roles", ())]
    for each in operation["parameters"]:
        facts += [f"{each['in']} {each['name']}:{kind}" for kind in _types(each["schema"])]
        facts += [DUTY + each["name"]] * each.get("required", False)
    for label, body in (("takes", operation.get("requestBody", {})), ("gives", operation["responses"]["200"])):
        for media, content in body.get("content", {}).items():
            facts += [f"{label} {media} {kind}" for kind in _types(content.get("schema", {}))]
    return facts


def schema_facts(schema, is_input=True):
    """Only what outsiders write, or the ledger has stored, may gain no required field."""
    if "properties" not in schema:
        return _types(schema)
    facts = []
    for name, field in schema["properties"].items():
        facts += [f"{name}:{kind}" for kind in _types(field)]
        if name in schema.get("required", ()):
            facts += [DUTY + name] * is_input
        elif field.get("default") is not None and not isinstance(field["default"], dict):
            facts.append(f"{name}={json.dumps(field['default'])}")
    return facts + [f"type:{each['properties']['type']['const']}" for each in schema.get("oneOf", ())]


def _types(schema):
    if "$ref" in schema:
        return [schema["$ref"].rpartition("/")[2]]
    if choices := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return [kind for each in choices for kind in _types(each)]
    if "enum" in schema:
        return [json.dumps(each) for each in schema["enum"]]
    for key, form in (("items", "[{}]"), ("additionalProperties", "{{{}}}")):
        if isinstance(schema.get(key), dict):
            return [form.format(kind) for kind in _types(schema[key])]
    return [schema.get("type", "any")]


def _plugins():
    for kind, catalogue in Registry().catalogues.items():
        for name, plugin in catalogue.classes.items():
            if catalogue.origins[name].distribution != OWN_DISTRIBUTION:
                continue
            owner = f"plugin {kind} {name}"
            yield owner, []
            if options := getattr(plugin, "options_type", None):
                for title, schema in msgspec.json.schema(options)["$defs"].items():
                    yield owner if title == options.__name__ else f"{owner} {title}", schema_facts(schema)


if __name__ == "__main__":
    print(as_text(surface()), end="")
