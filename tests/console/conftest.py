import pytest
from argon2 import PasswordHasher, profiles

from risiti.tenants import sessions


@pytest.fixture(autouse=True)
def cheap_passwords(monkeypatch):
    """Still Argon2id. Its real cost is meant to be felt, and these tests sign in a hundred times."""
    monkeypatch.setattr(sessions, "_ARGON2", PasswordHasher.from_parameters(profiles.CHEAPEST))
