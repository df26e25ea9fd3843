"""Each sample of MTN, pawaPay and Airtel is in its rail's conformance test, or is listed here with the reason."""

from pathlib import Path

import pytest

from tests.support.helpers import SHARED, sample

_NO_SIGNATURE = "One key signs every merchant's callbacks, so a signature proves nothing, and none is checked."
UNUSED = {
    "mtn": {},
    "airtel": {
        "refund_request.json": "The call is not made. It has no id of ours, so a lost reply cannot be resolved."
    },
    "pawapay": {
        "availability.json": "The call is not made. `active-conf` has the same statuses, for this account's operators.",
        "statement_request.json": "The call is not made, since the layout of the file that it gives is unconfirmed.",
        "callback_deposit_completed.base.txt": _NO_SIGNATURE,
        "public_keys.json": _NO_SIGNATURE,
    },
}


@pytest.mark.parametrize("provider", UNUSED)
def test_no_sample_is_overlooked(provider):
    sample(f"{provider}/README.md")  # Skips if the samples are absent.
    source = Path(__file__).with_name(f"test_{provider}_samples.py").read_text()
    files = [each for each in (SHARED / "samples" / provider).iterdir() if each.suffix != ".md"]

    assert {each.name for each in files if f'"{each.stem}"' not in source} == UNUSED[provider].keys()
