"""Runs the benchmarks on scratch data. Use a quiet Linux machine."""

import argparse
from importlib import import_module

import uvloop

from benchmarks.bench import open_bench
from risiti.infra import logs

NAMES = (
    "ingest",
    "renewals",
    "neighbours",
    "payments",
    "drain",
    "fairness",
    "middleware",
    "statements",
    "console",
    "reports",
    "soak",
)

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="name", help=f"any of {', '.join(NAMES)} (default: all)")
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--scale", type=float, default=1, help="below 1, a quick check that the benchmarks run")
options = parser.parse_args()
if unknown := set(options.names) - set(NAMES):
    parser.error(f"there is no benchmark {unknown.pop()}")

logs.configure("warning")
with open_bench(options.rounds, options.scale) as bench:
    for name in options.names or NAMES:
        module = import_module(f"benchmarks.{name}")
        print(f"\n{name}: {module.__doc__.splitlines()[0]}", flush=True)
        uvloop.run(module.run(bench))
