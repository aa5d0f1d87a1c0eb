"""Pieces of the small agents that tests run under the `command` host."""

from pathlib import Path

ASK = """
import json, os, sys, time, urllib.error, urllib.request

def ask(*texts, model="my-model", key=os.environ["OPENAI_API_KEY"], route="/chat/completions"):
    body = {"model": model, "messages": [{"role": "user", "content": text} for text in texts]}
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + route, json.dumps(body).encode(), {"Authorization": "Bearer " + key}
    )
    try:
        return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
    except urllib.error.HTTPError as error:
        return error.code
"""


def processes_with(marker):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [path] * (marker.encode() in path.read_bytes())
        except OSError:
            continue
    return found
