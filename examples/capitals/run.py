"""Serves a small model on loopback, runs the study beside this file on it, and verifies the ledger.

Usage: run.py PATH_OF_THE_TRANSFORMERS_COMMAND
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx2

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STUDY = Path(__file__).parent
BIN = Path(sys.executable).parent
START_TIMEOUT_S = 900

# A local model is free. The prices are pretended, so that the cap has something to count.
CONFIG = """
[providers.local]
api = "openai"
base_url = "http://127.0.0.1:{port}/v1"
prices."{model}" = {{ input = 3, output = 15 }}
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_until_serving(server: subprocess.Popen[bytes], port: int, log: Path) -> None:
    deadline = time.monotonic() + START_TIMEOUT_S
    while server.poll() is None and time.monotonic() < deadline:
        try:
            httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False)
            return
        except httpx2.TransportError:
            time.sleep(1)
    sys.exit(f"The model server did not start:\n{log.read_text()[-3000:]}")


def run_study(home: Path) -> int:
    # Nothing of the caller's environment, so that no real key is within the daemon's reach.
    clean = {"PATH": os.defpath, "LEDGERD_HOME": str(home), "TRIALCTL_HOME": str(home)}
    try:
        for arguments in (["submit", str(STUDY), "--max-usd", "0.10", "--concurrency", "1"], ["verify"]):
            print("$ trialctl", *arguments, flush=True)
            if code := subprocess.run([BIN / "trialctl", *arguments], env=clean, check=False).returncode:
                return code
        return 0
    finally:
        subprocess.run([BIN / "ledgerd", "stop"], env=clean, capture_output=True, check=False)


def main() -> int:
    port = free_port()
    command = [sys.argv[1], "serve", MODEL, "--host", "127.0.0.1", "--port", str(port)]
    with tempfile.TemporaryDirectory() as scratch:
        home, log = Path(scratch), Path(scratch, "model-server.log")
        (home / "ledgerd.toml").write_text(CONFIG.format(port=port, model=MODEL))
        print(f"Starting {MODEL}. The first start downloads it.", file=sys.stderr)
        quiet = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}
        with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output, env=quiet) as server:
            try:
                wait_until_serving(server, port, log)
                return run_study(home)
            finally:
                server.terminate()


if __name__ == "__main__":
    sys.exit(main())
