"""Changes JSON a value at a time, which random bytes seldom manage."""

import json

ODD = [
    None,
    True,
    -1,
    0,
    1,
    2**53 - 1,
    2**64,
    1.5,
    1e308,
    "",
    "x",
    "0" * 64,
    "\ud800",
    "\0",
    [],
    [[]],
    [None],
    {},
    {"": {}},
]


def _places(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from _places(value[key])


def with_a_value_changed(data, chance):
    """In one line's JSON. Gives None if that line has none."""
    lines = data.split(b"\n")
    number = chance.randrange(len(lines))
    prefix, brace, rest = lines[number].partition(b"{")
    try:
        document = json.loads(brace + rest)
        places = list(_places(document))
    except (ValueError, RecursionError):
        return None
    if not places:
        return None
    (holder, key), (other, others_key) = chance.choice(places), chance.choice(places)
    if chance.random() < 0.2:
        del holder[key]
    else:
        holder[key] = json.loads(json.dumps(other[others_key] if chance.random() < 0.3 else chance.choice(ODD)))
    lines[number] = prefix + json.dumps(document, separators=(",", ":")).encode()
    return b"\n".join(lines)
