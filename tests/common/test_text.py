import pytest

from risiti.common.text import storable


@pytest.mark.parametrize("bad", ["\x00", "\n", "\x1b", "\x7f", "\ud83d", "\u200b", "\ufeff"])
def test_a_character_that_cannot_be_stored_becomes_a_space(bad):
    assert storable(f"AB{bad}102") == "AB 102"


def test_every_script_survives_up_to_the_length_asked_for():
    name = "Wanjirũ Ọláìyá ሰላም a\u200cb 🙂"

    assert (storable(name), storable(name, 7)) == (name, "Wanjirũ")
