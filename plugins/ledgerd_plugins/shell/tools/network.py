"""Network clients. A plain fetch to standard output is harmless; sending data is not known to be."""

from ..findings import HARMLESS, UNKNOWN, UNSEEN, WRITES, Findings, vocabulary, writing_to
from .call import Call, Rule, always, each
from .options import parse_options

_CURL_FILES = "-o --output -D --dump-header -c --cookie-jar --trace --trace-ascii --stderr --etag-save --libcurl"
_CURL_VALUED = (
    "-H --header -A --user-agent -e --referer -u --user -m --max-time --connect-timeout --retry --retry-delay "
    "--max-redirs -w --write-out -X --request -r --range -b --cookie -x --proxy --noproxy --url --cacert --resolve"
)
_CURL_FLAGS = (
    "-s --silent -S --show-error -L --location -f --fail -I --head -i --include -v --verbose -k --insecure "
    "--compressed -4 -6 -g -N --no-buffer -G --get --http1.1 --http2 --no-progress-meter --fail-with-body"
)
_WGET_VALUED = "-O --output-document -T --timeout -t --tries --header -U --user-agent"
_GH_VIEWS = vocabulary("list view status diff checks")
_GH_SUBJECTS = vocabulary("pr issue repo run workflow release auth gist label")


def _curl(call: Call) -> Findings:
    options = parse_options(call.arguments, f"{_CURL_FILES} {_CURL_VALUED} -d --data -F -T -K", attached="--head")
    if options.has("-O --remote-name --remote-name-all"):
        return WRITES
    is_fetch = (
        options.are_among(f"{_CURL_FILES} {_CURL_VALUED} {_CURL_FLAGS}")
        and all(method in ("GET", "HEAD") for method in options.values("-X --request"))
        and not any("%output" in text or text.startswith("@") for text in options.values("-w --write-out"))
    )
    return writing_to(*(path for path in options.values(_CURL_FILES) if path != "-")) + UNKNOWN.when(not is_fetch)


def _wget(call: Call) -> Findings:
    options = parse_options(call.arguments, f"{_WGET_VALUED} -o -a -P")
    targets = options.values("-O --output-document")
    if not targets and not options.has("--spider"):
        return WRITES
    is_fetch = options.are_among(f"{_WGET_VALUED} -q --quiet -S --spider -n -v --no-check-certificate")
    return writing_to(*(path for path in targets + options.values("-o -a") if path != "-")) + UNKNOWN.when(not is_fetch)


def _gh(call: Call) -> Findings:
    options = parse_options(call.arguments, "-R --repo -q --jq -t --template -H --header -X --method --json")
    match options.operands:
        case [subject, verb, *_] if subject in _GH_SUBJECTS and verb in _GH_VIEWS:
            return options.doubt + UNKNOWN.when(options.has("-w --web"))
        case ["search" | "status", *_]:
            return options.doubt
        case ["api", *_] if options.are_among("-q --jq -t --template -H --header --paginate -i"):
            return HARMLESS
        case ["issue" | "run" | "label", *_] | ["pr", "comment" | "review" | "edit" | "ready", *_]:
            return UNKNOWN
    # Others can push, merge and tag on the remote.
    return UNSEEN


RULES: dict[str, Rule] = {
    **each("ping dig nslookup host traceroute whois", always(HARMLESS)),
    **each("scp sftp nc telnet http", always(UNKNOWN)),
    "curl": _curl,
    "gh": _gh,
    "wget": _wget,
}
