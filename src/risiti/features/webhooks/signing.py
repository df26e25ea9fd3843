"""Signatures to the Standard Webhooks specification."""

import hmac
from base64 import b64encode
from collections.abc import Sequence
from datetime import datetime


def display(secret: bytes) -> str:
    return "whsec_" + b64encode(secret).decode()


def headers(secrets: Sequence[bytes], event_id: str, at: datetime, body: bytes) -> dict[str, str]:
    timestamp = str(int(at.timestamp()))
    signed = f"{event_id}.{timestamp}.".encode() + body
    return {
        "webhook-id": event_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": " ".join(
            f"v1,{b64encode(hmac.digest(each, signed, 'sha256')).decode()}" for each in secrets
        ),
    }
