"""Runs `risiti dev` for as long as this process needs it."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from risiti.errors import SetupError

_STOP_SECONDS = 60  # It lets calls that are under way end, which takes up to 25.


@contextmanager
def running_dev() -> Iterator[str]:
    """Gives its URL. If this process is killed, `risiti dev` notices and cleans up by itself."""
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "risiti", "dev", "--port=0", "--json", f"--parent={os.getpid()}"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,  # Or Ctrl-C would stop it before the tests have deleted their tenants.
    ) as process:
        troubles: list[str] = []
        reader = threading.Thread(target=_pass_on_troubles, args=(process.stderr, troubles), daemon=True)
        reader.start()
        try:
            printed = ""
            for line in process.stdout or ():
                printed += line
                if line == "}\n":
                    break
            else:
                reader.join()
                raise SetupError(f"`risiti dev` did not start.\n\n{''.join(troubles)}")
            yield json.loads(printed)["url"]
        finally:
            process.terminate()
            try:
                process.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
            reader.join()


def _pass_on_troubles(log: Iterable[str], troubles: list[str]) -> None:
    """pytest shows them beside the test that was running, if that fails."""
    for line in log:
        if '"level": "info"' not in line:
            troubles.append(line)
            sys.stderr.write(line)
