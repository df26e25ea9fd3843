"""The pytest plugin, in a user's own run of pytest."""

import asyncio
import re
import shutil
import subprocess
import sys

from tests.support.helpers import ROOT, eventually
from tests.support.processes import environment

KILLS_ITS_WORKER = """
import os, pathlib, signal

def test_killed(risiti_dev):
    assert len(list(pathlib.Path(os.environ["TMPDIR"]).glob("risiti-dev-*"))) == 1
    os.kill(os.getpid(), signal.SIGKILL)
"""
ASKS_FOR_NO_TENANT = """
import sys

def test_plain():
    assert {name for name in sys.modules if name.startswith("risiti.")} == {"risiti.testing", "risiti.testing.plugin"}
"""


def run_pytest(folder, *args, **more):
    """Plugins are named, so that this works whether or not Risiti is installed, and loads no others."""
    env = environment() | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "TMPDIR": str(folder)} | more
    command = [sys.executable, "-m", "pytest", "-p", "risiti.testing.plugin", "--strict-markers", *args]
    return subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True).stdout


async def test_the_shops_tests_and_the_guides_pass_on_one_engine_that_ends_when_pytest_is_killed(postgresql, tmp_path):
    for name in ("shop.py", "test_shop.py"):
        shutil.copy(ROOT / "examples" / name, tmp_path)
    guide = re.findall(r"```python\n(.*?)```", (ROOT / "docs/guides/testing.md").read_text(), re.DOTALL)
    (tmp_path / "test_guide.py").write_text("\n".join(guide))
    (tmp_path / "test_z.py").write_text(KILLS_ITS_WORKER)
    options = ["-p", "xdist.plugin", "-p", "pytest_asyncio.plugin", "-n", "1", "--max-worker-restart", "0"]

    printed = await asyncio.to_thread(run_pytest, tmp_path, *options)

    assert "crashed while running 'test_z.py::test_killed'" in printed, printed
    assert re.search(r"= 1 failed, 8 passed in ", printed), printed
    await eventually(lambda: not any(tmp_path.glob("risiti-dev-*")))  # It deletes this once PostgreSQL has stopped.


def test_a_run_imports_nothing_until_it_asks_and_is_then_told_to_install_postgresql(tmp_path):
    hiding = tmp_path / "hiding"
    hiding.mkdir()
    (hiding / "sitecustomize.py").write_text(
        "import sys\nif 'dev' in sys.orig_argv:\n    from risiti.infra.db import programs\n    programs.SEARCHED = ()"
    )
    (tmp_path / "test_it.py").write_text(f"{ASKS_FOR_NO_TENANT}\ndef test_asks(risiti): pass")

    printed = run_pytest(tmp_path, PYTHONPATH=f"{ROOT / 'src'}:{hiding}", PATH="")

    assert "1 passed, 1 error" in printed, printed
    assert re.search(r"found none that is 15 or newer. Install it with:\s+(sudo apt-get|brew) install", printed)
    assert "RISITI_DATABASE_URL" not in printed
