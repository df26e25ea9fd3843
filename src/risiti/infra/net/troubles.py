"""Why a host could not be reached, in words for whoever set it up."""

import os
import socket
import ssl


def why(error: BaseException) -> str:
    if isinstance(error, TimeoutError):
        return "no answer came in time"
    if isinstance(error, socket.gaierror):
        return "its name was not found"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate cannot be verified ({error.verify_message})"
    if isinstance(error, ssl.SSLError):
        return "it did not agree on encryption"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    if str(error).startswith("Multiple exceptions"):  # From asyncio, for a name that has several addresses.
        return "none of its addresses took the connection"
    return str(error)
