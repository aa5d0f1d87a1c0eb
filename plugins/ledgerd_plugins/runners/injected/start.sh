# Usage: start.sh MODE PROGRAM [ARGUMENT...]
LEDGERD_REPORTING=${0%/*}
pwd -P > "$LEDGERD_REPORTING/results/workspace"
if [ "$1" != watch ]; then
    # Otherwise npx spends minutes trying to download a runner that is missing.
    export npm_config_offline=true npm_config_update_notifier=false
fi
if [ "$1" != plain ]; then
    mkdir "$LEDGERD_REPORTING/bin"
    chmod +x "$LEDGERD_REPORTING/shim.sh"
    for ledgerd_name in go node python python3 pytest py.test coverage; do
        if command -v "$ledgerd_name" > /dev/null; then ln -s ../shim.sh "$LEDGERD_REPORTING/bin/$ledgerd_name"; fi
    done
    export LEDGERD_REPORTING LEDGERD_MODE="$1" PATH="$LEDGERD_REPORTING/bin:$PATH"
    export PYTHONPATH="$LEDGERD_REPORTING/python${PYTHONPATH:+:$PYTHONPATH}"
    export NODE_OPTIONS="--require \"$LEDGERD_REPORTING/preload.cjs\"${NODE_OPTIONS:+ $NODE_OPTIONS}"
fi
shift
exec "$@"
