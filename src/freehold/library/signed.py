"""Addresses of files that work for a short time without a key."""

from itsdangerous import BadData, URLSafeTimedSerializer

from freehold.errors import Forbidden, Unauthenticated
from freehold.library.records import File


class Signer:
    def __init__(self, key: bytes) -> None:
        self._serializer = URLSafeTimedSerializer(key, salt="file")

    def address(self, base: str, account_id: str, file: File) -> str:
        require_signable(file)
        return f"{base}/api/signed/{self._serializer.dumps([account_id, file.id])}"

    def read(self, token: str, seconds: int) -> tuple[str, str]:
        """Verify a token, and return the ids of its account and its file."""
        try:
            account_id, file_id = self._serializer.loads(token, max_age=seconds)
        except BadData as error:
            raise Unauthenticated("This address is not valid, or has expired.") from error
        return account_id, file_id


def require_signable(file: File) -> None:
    if file.data_class == "local-only":
        raise Forbidden("A local-only file has no address that works without a key.")
