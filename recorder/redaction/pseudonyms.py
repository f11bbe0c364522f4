"""The key, and the words that are made with it."""

from __future__ import annotations

import base64
import hashlib
import hmac
from typing import Self

from ...errors import InputError
from ...store.keys import read_secret

SHORTEST_KEY = 16
_MAKE_ONE = "Make one with `openssl rand -hex 32`, and keep it: the same key gives the same pseudonyms."
_ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz"


class Key:
    def __init__(self, secret: str) -> None:
        self._secret = secret.encode(errors="surrogateescape")

    @classmethod
    def given(cls) -> Self | None:
        secret = read_secret("MEMTAP_REDACTION_KEY")
        if secret is not None and len(secret) < SHORTEST_KEY:
            raise InputError(f"The redaction key has under {SHORTEST_KEY} characters, and can be guessed. {_MAKE_ONE}")
        return None if secret is None else cls(secret)

    @classmethod
    def required(cls) -> Self:
        if (key := cls.given()) is None:
            raise InputError(f"Redaction needs a key in MEMTAP_REDACTION_KEY or MEMTAP_REDACTION_KEY_FILE. {_MAKE_ONE}")
        return key

    def digest(self, purpose: str, value: str = "") -> bytes:
        return hmac.digest(self._secret, f"{purpose}\0{value}".encode(errors="surrogatepass"), hashlib.sha256)

    @property
    def check(self) -> str:
        """Tells this key from another, and nothing more."""
        return self.digest("check").hex()[:16]

    def pseudonym(self, kind: str, value: str) -> str:
        """As `text.PSEUDONYM` describes it. Its 56 bits keep a million values apart."""
        digest = self.digest(f"pseudonym {kind}", value)
        middle = "".join([_ALPHABET[byte % 32] for byte in digest[:10]])
        return f"Pii{kind.capitalize()}{digest[10] % 10}{middle}{digest[11] % 10}"

    def seal(self, text: bytes) -> bytes:
        from cryptography.fernet import Fernet

        return Fernet(self._sealing_key()).encrypt(text)

    def unseal(self, sealed: bytes) -> bytes:
        from cryptography.fernet import Fernet

        return Fernet(self._sealing_key()).decrypt(sealed)

    def _sealing_key(self) -> bytes:
        return base64.urlsafe_b64encode(self.digest("seal"))
