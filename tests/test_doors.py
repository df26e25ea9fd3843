"""The API, the console and the command line parse, call and present. Rules and SQL belong to the features."""

import re
from importlib.resources import files
from pathlib import Path

import pytest

SOURCE = Path(str(files("risiti")))
DOORS = [path for door in ("api", "console", "cli") for path in (SOURCE / door).rglob("*.py")]
FORBIDDEN = {
    "runs SQL": r"\.(execute|executemany|fetch|fetchrow|fetchval)\(|\basyncpg\b",
    "holds SQL": r"\b(SELECT .* FROM|INSERT INTO|UPDATE \w+ SET|DELETE FROM)\b",
    "opens a transaction": r"\.(transaction|atomically)\(",
    # The names of the accounts are no rule, and a page needs them to label ledger lines.
    "uses the books' rules or store": r"\brisiti\.books\.(rules(?! import accounts$)|store)\b",
    "writes the audit trail, a job or an event": r"\b(audit\.write|jobs\.enqueue|events\.publish\w*)\(",
}


def matches(pattern, paths):
    return [
        f"{path.relative_to(SOURCE)}:{number}"
        for path in paths
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if re.search(pattern, line)
    ]


@pytest.mark.parametrize("what", FORBIDDEN)
def test_no_door_does_a_features_work(what):
    assert matches(FORBIDDEN[what], (SOURCE / "features").rglob("*.py")), "The pattern finds nothing even in features."
    assert matches(FORBIDDEN[what], DOORS) == []


def test_no_template_writes_a_forms_inputs_by_hand():
    templates = (SOURCE / "console/templates").rglob("*.html")
    found = {
        place.partition(":")[0] for place in matches(r'<(input(?! type="(hidden|search)")|select|textarea)', templates)
    }
    # A list's filters only make a link, so they have no model and no refusal to show.
    assert found == {"console/templates/model_form.html", "console/templates/lists.html"}
