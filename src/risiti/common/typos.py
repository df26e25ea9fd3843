"""What a person may have meant to type."""

import string


def one_slip_from(text: str) -> set[str]:
    """Spellings with one character left out, added, changed or swapped with the next. `text` is in upper case.

    Looking these up in an index costs the same however many rows there are.
    """
    letters = string.ascii_uppercase + string.digits
    cuts = [(text[:at], text[at:]) for at in range(len(text) + 1)]
    return {
        *(head + tail[1:] for head, tail in cuts),
        *(head + tail[1:2] + tail[:1] + tail[2:] for head, tail in cuts),
        *(head + letter + tail[skip:] for head, tail in cuts for letter in letters for skip in (0, 1)),
    } - {text}
