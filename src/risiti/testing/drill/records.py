"""What a run writes into its folder, beside the engine's log and database, so that a finding can be traced."""

from collections.abc import Iterable
from pathlib import Path

from pydantic_core import to_json

from risiti.testing.drill.findings import Findings
from risiti.testing.drill.parts import Drill
from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.simulator import Charge, Payout


def write_simulators(run: Drill) -> None:
    """A line for each movement, charge, payout and text. Each connection has a file."""
    folder = run.site.folder / "simulators"
    folder.mkdir()
    for business in run.all_businesses:
        for name, connection in (business.connections | business.banks).items():
            simulator = connection.simulator
            everything: list[Moved | Charge | Payout] = [
                *simulator.money,
                *simulator.charges.values(),
                *simulator.payouts,
            ]
            theirs = ({type(each).__name__: each} for each in everything if each.account == connection.account)
            _write_lines(folder / f"{business.name} {name} {connection.id}.jsonl", theirs)
    _write_lines(folder / "texts.jsonl", (text for gateway in run.sandbox.sms.values() for text in gateway.sent))


def write_findings(folder: Path, findings: Findings) -> None:
    faults = ((name, tally) for name, tally in findings.by_name().items() if tally.is_fault)
    (folder / "findings.txt").write_text("".join(f"{name}: {it}\n" for name, tally in faults for it in tally.examples))


def _write_lines(path: Path, rows: Iterable[object]) -> None:
    with path.open("wb") as file:
        file.writelines(to_json(row, fallback=str) + b"\n" for row in rows)
