"""Plain words for the names that the books use."""

ROLES = {"owner": "Owner", "clerk": "Clerk", "viewer": "Read-only"}

# A status, as its label and the tone of its badge.
STATUSES = {
    "pending": ("Waiting", "neutral"),
    "processing": ("In progress", "info"),
    "completed": ("Paid", "good"),
    "paid": ("Paid", "good"),
    "failed": ("Failed", "bad"),
    "cancelled": ("Cancelled", "neutral"),
    "abandoned": ("No answer", "neutral"),
    "held": ("On hold", "warn"),
    "reversed": ("Reversed", "warn"),
    "active": ("Active", "good"),
    "expired": ("Expired", "bad"),
    "waiting": ("Waiting", "neutral"),
    "running": ("In progress", "info"),
    "done": ("Done", "good"),
    "dead": ("Gave up", "bad"),
}


def plain(name: str) -> str:
    return name.replace("_", " ").replace(".", " ").capitalize()


def status(name: str) -> tuple[str, str]:
    return STATUSES.get(name, (plain(name), "neutral"))
