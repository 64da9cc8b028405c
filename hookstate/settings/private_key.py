"""The App's private key, however it was mangled on its way into a setting."""

import base64
import re

lazy from cryptography.exceptions import UnsupportedAlgorithm
lazy from cryptography.hazmat.primitives import serialization
lazy from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey

_ARMOUR = re.compile(r"-----BEGIN ([A-Z ]+)-----(.*?)-----END \1-----", re.DOTALL)
_WRAPPING = re.compile(r"""\\+[rn]|[\s"'\\\ufeff]""")
_FIX = "use the whole .pem file from the App's settings on GitHub"


def normalise_private_key(text: str) -> str:
    """The key as clean PEM. Raises ValueError naming the cause, never quoting `text`."""
    der = _key_bytes(text)
    try:
        key = serialization.load_der_private_key(der, password=None)
    except ValueError, TypeError, UnsupportedAlgorithm:
        raise ValueError(f"the key is damaged; {_FIX}") from None
    if not isinstance(key, RSAPrivateKey):
        raise ValueError(f"it is not an RSA key; {_FIX}")
    return key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    ).decode()


def _key_bytes(text: str) -> bytes:
    pem = text if "-----" in text else _from_base64(text).decode(errors="replace")
    armoured = _ARMOUR.search(pem)
    if armoured is None:
        cause = "the key is cut short" if "-----BEGIN" in pem else "it is not a PEM private key"
        raise ValueError(f"{cause}; {_FIX}")
    label, body = armoured.groups()
    if "ENCRYPTED" in label or "Proc-Type:" in body:
        raise ValueError(f"the key has a passphrase; {_FIX}")
    if label not in ("RSA PRIVATE KEY", "PRIVATE KEY"):
        raise ValueError(f"its first line says {label}, not RSA PRIVATE KEY; {_FIX}")
    return _from_base64(body)


def _from_base64(text: str) -> bytes:
    """Empty when `text` is not base64, which the caller reports in its own terms."""
    try:
        return base64.b64decode(_WRAPPING.sub("", text), validate=True)
    except ValueError:
        return b""
