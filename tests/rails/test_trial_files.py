"""Each file in `trial_files/` was saved by a trial. Its rail must go on reading it as it did then."""

from pathlib import Path

import pytest

from risiti.features.trials import replay

FILES = sorted((Path(__file__).parent / "trial_files").glob("*.json"))


def load(path):
    return replay.TrialFile.model_validate_json(path.read_bytes())


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
async def test_the_rail_reads_a_saved_trial_as_it_did(path):
    file = load(path)

    readings = await replay.readings(file)

    assert [each for each in readings if "Unreadable" in str(each) or "unreadable_reply" in str(each)] == []
    assert readings == file.readings != [], "If the rail is now right, run scripts/reread-trial on this file."
    assert ("simulator" in path.stem) == (file.against == "simulator"), "Its name must say if a simulator answered."


async def test_a_rail_that_reads_a_sum_otherwise_is_caught(monkeypatch):
    file = load(next(path for path in FILES if path.stem == "paystack-simulator"))
    monkeypatch.setattr("risiti.rails.paystack.charges.from_wire", lambda amount, currency: amount.money(currency))

    assert await replay.readings(file) != file.readings
