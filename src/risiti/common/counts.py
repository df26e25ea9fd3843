def counted(count: int, one: str, many: str | None = None, most: int | None = None) -> str:
    """Such as "1 task has" or "7 tasks have". A count that was stopped at `most` reads "100+ tasks have"."""
    return f"{count:,}{'+' if most and count >= most else ''} {one if count == 1 else many or one + 's'}"
