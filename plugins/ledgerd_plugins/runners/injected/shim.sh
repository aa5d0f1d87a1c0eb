#!/bin/sh
# Stands in front of a program on the PATH. It puts back the hooks that `PYTHONPATH=src pytest` or
# `NODE_OPTIONS=... jest` would drop, and hands `go test` to go.sh.
ledgerd_name=${0##*/} ledgerd_path= ledgerd_rest=$PATH:
while [ -n "$ledgerd_rest" ]; do
    ledgerd_folder=${ledgerd_rest%%:*} ledgerd_rest=${ledgerd_rest#*:}
    [ "$ledgerd_folder" = "${0%/*}" ] || ledgerd_path=$ledgerd_path$ledgerd_folder:
done
ledgerd_path=${ledgerd_path%:}
ledgerd_program=$(PATH=$ledgerd_path; command -v "$ledgerd_name") || { echo "$ledgerd_name: not found" >&2; exit 127; }

# A version manager's own shim may look on the PATH in turn, and the two would call each other for ever.
if [ -z "$LEDGERD_REPORTING" ] || [ "$LEDGERD_SHIM" = "$$ $ledgerd_name" ]; then PATH=$ledgerd_path; fi
[ -n "$LEDGERD_REPORTING" ] || exec "$ledgerd_program" "$@"
export LEDGERD_SHIM="$$ $ledgerd_name"

case $ledgerd_name in
go)
    if [ "$1" = test ] || { [ "$1" = -C ] && [ "$3" = test ]; }; then
        PATH=$ledgerd_path exec /bin/sh "$LEDGERD_REPORTING/go.sh" "$@"
    fi
    ;;
node)
    # With no test files, no process that the hook could be loaded into need start.
    for ledgerd_word; do
        case $ledgerd_word in --test) : >> "$LEDGERD_REPORTING/results/node.$$.jsonl" ;; -*) ;; *) break ;; esac
    done
    case $NODE_OPTIONS in
    *"$LEDGERD_REPORTING/preload.cjs"*) ;;
    *) export NODE_OPTIONS="--require \"$LEDGERD_REPORTING/preload.cjs\"${NODE_OPTIONS:+ $NODE_OPTIONS}" ;;
    esac
    ;;
*)
    case $PYTHONPATH in
    "$LEDGERD_REPORTING/python" | "$LEDGERD_REPORTING/python":*) ;;
    *) export PYTHONPATH="$LEDGERD_REPORTING/python${PYTHONPATH:+:$PYTHONPATH}" ;;
    esac
    ;;
esac
exec "$ledgerd_program" "$@"
