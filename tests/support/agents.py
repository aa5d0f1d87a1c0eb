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
    for path in (each / "cmdline" for each in Path("/proc").iterdir() if each.name.isdigit()):
        try:
            found += [path] * (marker.encode() in path.read_bytes())
        except OSError:
            continue
    return found


# It streams, never retries, gives up on a silent connection, and answers yes only if every answer was whole.
TALKER = """
import http.client, json, os, sys, urllib.parse, uuid

turns, filler = int(sys.argv[1]), int(sys.argv[2])
url = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"])
messages = [{"role": "user", "content": f"{sys.stdin.read()} Session {uuid.uuid4()}."}]
for turn in range(turns):
    connection = http.client.HTTPConnection(url.netloc, timeout=7)
    body = json.dumps({"model": "my-model", "messages": messages, "stream": True})
    connection.request("POST", "/v1/chat/completions", body, {"Authorization": os.environ["OPENAI_API_KEY"]})
    events = [line[6:] for line in connection.getresponse().read().decode().splitlines() if line.startswith("data: ")]
    assert events.pop() == "[DONE]"
    said = "".join(choice["delta"].get("content", "") for each in events for choice in json.loads(each)["choices"])
    assert said == "yes", said
    messages += [{"role": "assistant", "content": said}, {"role": "user", "content": f"{turn}. " + "word " * filler}]
print("yes")
"""


def talker_study(site, cases=1, turns=3, filler=10, top="edition = 2", host="", limit=1, **more):
    settings = 'plugin = "command"\nprovider = "local"\nmodel = "my-model"\n'
    settings += f'command = "python3 -S agent {turns} {filler}"\nmax_usd_per_attempt = {limit}\n{host}'
    study = site.study(cases=cases, top=f'{top}\nfiles.agent = "agent"', host=settings, **more)
    return site.write(study, {"agent": TALKER})
