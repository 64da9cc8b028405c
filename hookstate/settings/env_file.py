"""Reading and writing the `HOOKSTATE_` lines of a `.env` file."""

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path

from dotenv.parser import Binding, parse_stream

from hookstate.errors import Mistake
from hookstate.terminal import note

PREFIX = "HOOKSTATE_"

# python-dotenv ends an unquoted value with its line, but people paste keys in as they are.
_UNQUOTED_PEM = re.compile(r"(=\s*)(-----BEGIN [A-Z ]+-----\s[\w\s+/=]*-----END [A-Z ]+-----)")
_CURLY_QUOTES = ("\u2018", "\u201c", "\u201e")


def read_env_file(path: Path) -> dict[str, str]:
    """The file's settings by name, without the prefix. No message quotes a line of it."""
    # A folder called .env is somebody's virtual environment.
    if not os.access(path, os.F_OK) or path.is_dir():
        return {}
    values: dict[str, str] = {}
    text = _UNQUOTED_PEM.sub(r'="\2"', _read_text(path))
    for binding in parse_stream(io.StringIO(text)):
        if setting := _setting(binding, path):
            name, value = setting
            if values.get(name, value) != value:
                note(f"hookstate: {path} sets {PREFIX}{name} more than once; the last one counts")
            values[name] = value
    return values


def format_env_file(values: Mapping[str, str]) -> str:
    return "".join(f"{PREFIX}{name}={_quoted(value)}\n" for name, value in values.items())


def _quoted(value: str) -> str:
    # Bare where possible: Docker's --env-file would take quotes for part of the value.
    if re.fullmatch(r"[\w+/=:,.-]+", value):
        return value
    return "'" + re.sub(r"['\\]", r"\\\g<0>", value) + "'"


def _read_text(path: Path) -> str:
    not_utf8 = Mistake(f"{path} is not UTF-8 text (UTF-16, perhaps); save it again as UTF-8")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise not_utf8 from None
    except OSError as error:
        raise Mistake(f"cannot read {path} ({error.strerror}); let this user read it") from None
    if "\0" in text:
        raise not_utf8
    return text


def _setting(binding: Binding, path: Path) -> tuple[str, str] | None:
    """The name and value on a line of ours; None for a comment or another program's line."""
    if binding.key is None and not binding.error:
        return None
    text, key = binding.original.string, (binding.key or "").upper()
    # The parser counts the blank lines before a binding as part of it.
    line = binding.original.line + text[: len(text) - len(text.lstrip())].count("\n")
    where = f"{path}, line {line},"

    if binding.value is None or not re.fullmatch(r"\w+", key):
        if "HOOKSTATE" in text.upper():
            raise Mistake(f"{where} is not NAME=value; check its = sign and its quotes")
        if binding.value is None:
            note(f"hookstate: {where} is not NAME=value and is ignored")
        return None
    if not key.startswith(PREFIX):
        return None
    if binding.value.startswith(_CURLY_QUOTES):
        raise Mistake(f"{where} has curly quotes around {key}; use straight ones")
    return key.removeprefix(PREFIX), binding.value
