"""Sign a message as the Standard Webhooks specification says."""

import base64
import hmac


def signature(key: str, message_id: str, timestamp: str, body: bytes) -> str:
    raw = base64.b64decode(key[6:] + "==") if key.startswith("whsec_") else key.encode()
    signed = hmac.digest(raw, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{base64.b64encode(signed).decode()}"
