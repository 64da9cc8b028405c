"""From a setting's text to its value. Each ValueError names the cause and the fix.

None repeats the text: a secret pasted on the wrong line would end up in the message.
"""

import math
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from hookstate.settings.private_key import normalise_private_key

SQLITE_PREFIX = "sqlite:///"
# Ten years in seconds, a century in days. Much more would overflow date arithmetic.
_MOST_SECONDS = 315_360_000
_MOST_DAYS = 36_500
_LARGEST_FACTOR = 1_000_000
_MOST_PATHS, _LONGEST_PATH = 10, 500
_PLAINLY_A_PATH = re.compile(r"(/(etc|home|mnt|run|srv|var)/|~/|\./).*|[^:]*\.(pem|key|txt)")


def from_file[T](parse: Callable[[str], T]) -> Callable[[str], T]:
    """The `_FILE` form of a setting, as Docker and Kubernetes mount secrets."""

    def read(text: str) -> T:
        try:
            content = path(text).read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise ValueError("the file is not UTF-8 text; save it again as UTF-8") from None
        except OSError as error:
            # Anything else may be the secret itself, pasted where its path belongs.
            shown = text if _PLAINLY_A_PATH.fullmatch(text) else "the file"
            raise ValueError(f"cannot read {shown} ({error.strerror}); check its path") from None
        return parse(content.strip())

    return read


def path(text: str) -> Path:
    try:
        return Path(text).expanduser().absolute()
    except RuntimeError:
        raise ValueError("its ~ names no home folder; write the full path") from None


def host(text: str) -> str:
    address = text.removeprefix("[").removesuffix("]")
    if not re.fullmatch(r"[\w.:%-]{1,253}", address) or address.count(":") == 1:
        raise ValueError("give an address such as 127.0.0.1, with no scheme and no port")
    return address


def port(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", text) or int(text) > 65535:
        raise ValueError("give a whole number from 0 to 65535")
    return int(text)


def count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,12}", text) or int(text) == 0:
        raise ValueError("give a whole number above 0")
    return int(text)


def seconds(text: str) -> float:
    if not 0 <= _number(text) <= _MOST_SECONDS:
        raise ValueError(f"give seconds from 0 to {_MOST_SECONDS} with no unit, such as 120 or 0.5")
    return float(text)


def interval(text: str) -> float:
    if not 0 < _number(text) <= _MOST_SECONDS:
        raise ValueError(f"give seconds above 0, up to {_MOST_SECONDS}, with no unit, such as 300")
    return float(text)


def days(text: str) -> float:
    if not 0 < _number(text) <= _MOST_DAYS:
        raise ValueError(f"give days above 0, up to {_MOST_DAYS}, with no unit, such as 30 or 0.5")
    return float(text)


def factor(text: str) -> float:
    if not 0 < _number(text) <= _LARGEST_FACTOR:
        raise ValueError(f"give a number above 0, up to {_LARGEST_FACTOR}, such as 0.5 or 2")
    return float(text)


def _number(text: str) -> float:
    """NaN, which is in no range, when `text` is not a number."""
    try:
        return float(text)
    except ValueError:
        return math.nan


def one_of(*choices: str) -> Callable[[str], str]:
    def choose(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"use one of {', '.join(choices)}")
        return text.lower()

    return choose


def repository_paths(text: str) -> tuple[str, ...]:
    if text.lower() == "none":
        return ()
    listed = (each.strip().removeprefix("./").removeprefix("/") for each in text.split(","))
    paths = tuple(dict.fromkeys(filter(None, listed)))
    if not 0 < len(paths) <= _MOST_PATHS:
        raise ValueError(f"give 1 to {_MOST_PATHS} paths with commas between them, or none")
    for each in paths:
        if len(each) > _LONGEST_PATH or not each.isprintable():
            raise ValueError(f"give paths of up to {_LONGEST_PATH} printable characters")
        if {"", ".", ".."}.intersection(each.split("/")):
            raise ValueError("give each file's path from the repository's root, as docs/a.yaml")
    return paths


def secret(text: str) -> str:
    if not text:
        raise ValueError("it is empty; give the App's webhook secret, or remove the setting")
    if re.search(r"[\ud800-\udfff]", text):
        raise ValueError("it is not UTF-8 text; copy it again")
    return text


def optional_secret(text: str) -> str | None:
    return secret(text) if text else None


def app_id(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,64}", text):
        raise ValueError("give the App ID or the Client ID from the App's settings on GitHub")
    return text


def private_key(text: str) -> str:
    if text.lower().endswith((".pem", ".key")):
        raise ValueError("it looks like a file name; put that in HOOKSTATE_PRIVATE_KEY_FILE")
    return normalise_private_key(text)


def private_key_file(text: str) -> str:
    if "-----" in text or re.fullmatch(r"[A-Za-z0-9+/=\s]{500,}", text):
        raise ValueError("it looks like the key itself; put that in HOOKSTATE_PRIVATE_KEY")
    return from_file(normalise_private_key)(text)


def database_url(text: str) -> str:
    scheme, separator, rest = text.removeprefix("jdbc:").partition("://")
    driverless = scheme.lower().partition("+")[0]
    if separator and driverless in ("postgres", "postgresql"):
        return f"postgresql://{rest}"
    if driverless == "sqlite" and re.fullmatch(r"/(?!:memory:)[^?]+", rest):
        return f"{SQLITE_PREFIX}{path(rest[1:])}"
    raise ValueError("write postgresql://USER:PASSWORD@HOST/DATABASE or sqlite:///FILE")


def web_url(text: str) -> str:
    try:
        url = urlsplit(text)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable or re.search(r"\s", text):
        raise ValueError("give a full address that starts with https://")
    return text


def github_api_url(text: str) -> str:
    url = urlsplit(web_url(text))
    if url.username is not None or url.query or url.fragment:
        raise ValueError("give the address alone, with no password and no query")
    if url.hostname in ("github.com", "www.github.com"):
        raise ValueError("that is GitHub's website; its API is https://api.github.com")
    return f"{url.scheme}://{url.netloc.lower()}{url.path.rstrip('/')}"
