# Usage: go.sh [-C FOLDER] test [ARGUMENT...]. Keeps the events of `go test -json`, and prints them as `-v` would.
results=$LEDGERD_REPORTING/results mode=$LEDGERD_MODE
unset LEDGERD_REPORTING LEDGERD_MODE LEDGERD_SHIM
for word; do
    case $word in -c | -h | -help | --help) exec go "$@" ;; -args) break ;; esac
    # Benchmarks are meant to run without tests.
    case $mode$word in watch-bench | watch-bench=*) exec go "$@" ;; esac
done
if [ "$mode" = watch ]; then
    : > "$results/go.$$.unwatched"
    exec go "$@"
fi
if [ "$1" = -C ]; then cd "$2" || exit 1; shift 2; fi
shift

events=$results/go.$$.test2json status_file=$results/../go.$$.status show=as_text
for word; do
    shift
    case $word in
    -failfast | --failfast | -failfast=* | --failfast=*) ;;
    -json | --json | -json=true) show=cat ;;
    *) set -- "$@" "$word" ;;
    esac
done

as_text() {
    awk '!/^[{]"/ { print; next }
        match($0, /"Output":"([^"\\]|\\.)*"/) {
            text = substr($0, RSTART + 10, RLENGTH - 11)
            gsub(/\\\\/, "\001", text); gsub(/\\n/, "\n", text); gsub(/\\t/, "\t", text); gsub(/\\"/, "\"", text)
            gsub(/\\u003c/, "<", text); gsub(/\\u003e/, ">", text); gsub(/\\u0026/, "\\&", text)
            gsub(/\\u001b/, "\033", text); gsub(/\001/, "\\", text)
            printf "%s", text
        }'
}

run() {
    # A count keeps Go from answering out of its cache.
    { go test -json -count=1 -failfast=false "$@"; echo $? > "$status_file"; } | tee -a "$events" | $show
}

run "$@"
read -r status < "$status_file"
if [ "$status" != 0 ] && ! grep -q -e '"Action"' -e '^FAIL' "$events"; then
    # Older versions of Go test nothing if one package has an import that cannot be found.
    found=
    for word; do
        shift
        case $word in
        -*) set -- "$@" "$word" ;;
        *...)
            sound=$(go list -e -f '{{if not (or .Error .DepsErrors)}}{{.ImportPath}}{{end}}' "$word" 2> /dev/null)
            found=$found$sound
            set -- "$@" $sound
            ;;
        *) set -- "$@" "$word" ;;
        esac
    done
    [ -z "$found" ] || run "$@"
fi
exit "${status:-1}"
