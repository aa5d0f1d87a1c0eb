"""A throwaway ledger whose providers are all scripted."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ledgerd.errors import NoDaemon
from trialctl.daemon.launch import pin_what_was_seen

LEDGERD = [sys.executable, "-P", "-m", "ledgerd"]


@contextmanager
def throwaway_ledger(script: Path) -> Iterator[Path]:
    """Points this process at it for good, and gives a scratch folder."""
    with tempfile.TemporaryDirectory(prefix="ledgerd-demo-") as scratch:
        folder = Path(scratch)
        os.environ.update(LEDGERD_HOME=scratch, TRIALCTL_HOME=scratch)
        with subprocess.Popen([*LEDGERD, "scripted", str(script)], stdout=subprocess.PIPE, text=True) as provider:
            try:
                address = provider.stdout.readline().strip() if provider.stdout else ""
                if not address:
                    raise NoDaemon("The scripted provider did not start.")
                (folder / "dummy.key").write_text("a-dummy-key-for-the-demo")
                (folder / "ledgerd.toml").write_text(
                    f'providers.openai = {{ base_url = "{address}/v1", key_file = "dummy.key" }}\n'
                    f'providers.anthropic = {{ base_url = "{address}", key_file = "dummy.key" }}\n'
                )
                yield folder
            finally:
                pin_what_was_seen()
                subprocess.run([*LEDGERD, "stop"], capture_output=True, check=False)
                provider.terminate()
