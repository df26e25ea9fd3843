"""The package as users get it."""

import json
import shutil
import site
import subprocess
import sys
from importlib.metadata import Distribution
from pathlib import Path

import pytest

from tests.support.helpers import ROOT, program
from tests.support.processes import environment


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo_outside_the_checkout(postgresql, tmp_path, source):
    checkout, venv = tmp_path / "checkout", tmp_path / "venv"
    shutil.copytree(ROOT / "src", checkout / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, checkout)
    if source == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", checkout)
        (package,) = (tmp_path / "dist").glob("*.whl")
    else:
        git = (program("git", "git"), "-C", checkout, "-c", "user.name=Test", "-c", "user.email=test@example.com")
        for step in (("init",), ("add", "."), ("commit", "-m", "Everything")):
            run(*git, *step)
        package = f"git+{checkout.as_uri()}"
    # The new environment borrows this one's dependencies, so that the test needs no network.
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    (next(venv.glob("lib/*/site-packages")) / "borrowed.pth").write_text(site.getsitepackages()[0])
    env = environment(data_dir=tmp_path / "real", database_url="postgresql://real@/real?host=/nowhere")
    del env["PYTHONPATH"]
    run(
        venv / "bin/python",
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--ignore-installed",
        package,
        env=env,
    )
    shutil.rmtree(checkout)

    story = json.loads(run(venv / "bin/risiti", "demo", "--once", "--json", cwd=tmp_path, env=env))

    assert (story["notices"], story["receipts"], story["fulfilments"], story["verified"]) == (4, 1, 1, True)
    assert venv in Path(run(venv / "bin/python", "-c", "import risiti; print(risiti.__file__)", env=env)).parents
    assert not (tmp_path / "real").exists()
    (metadata,) = venv.glob("lib/*/site-packages/risiti-*.dist-info")
    (plugin,) = Distribution.at(metadata).entry_points.select(group="pytest11")
    assert plugin.name == plugin.value == "risiti.testing.plugin"
    assert (metadata.parent / "risiti/testing/plugin.py").exists()
