"""Settings, strongest first: the environment, `.env`, then what `hookstate setup` stored."""

import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from hookstate.errors import Mistake
from hookstate.permissions import BUILD_PERMISSIONS, parse_permissions
from hookstate.settings import parsers
from hookstate.settings.env_file import PREFIX, read_env_file
from hookstate.settings.secrets_folder import ensure_private_folder, generated_secret
from hookstate.terminal import note

STORED_APP_FILE = "github-app.env"
ENVIRONMENT = "the environment"


@dataclass(frozen=True, kw_only=True)
class Settings:
    data_dir: Path
    database_url: str | None = field(default=None, repr=False)
    host: str = "127.0.0.1"
    port: int = 8080
    webhook_secret: str | None = field(default=None, repr=False)
    webhook_secret_previous: str | None = field(default=None, repr=False)
    app_id: str | None = None
    private_key: str | None = field(default=None, repr=False)
    github_api_url: str = "https://api.github.com"
    github_limit_factor: float = 1.0
    required_permissions: dict[str, str] = field(default_factory=BUILD_PERMISSIONS.copy)
    watched_files: tuple[str, ...] = (".outerlayer/policy.yaml",)
    settle_seconds: float = 120.0
    installations_interval: float = 300.0
    protection_interval: float = 300.0
    pulls_interval: float = 900.0
    deliveries_interval: float = 60.0
    retention_days: float = 30.0
    rate_limit: int = 120
    log_format: str = field(default_factory=lambda: "text" if sys.stderr.isatty() else "json")
    log_level: str = "info"
    # Where each setting that is not a default came from: {"APP_ID": "the environment"}.
    origins: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)

    @property
    def sqlite_path(self) -> Path | None:
        """None on PostgreSQL."""
        if self.database_url is None:
            return self.data_dir / "hookstate.db"
        if self.database_url.startswith(parsers.SQLITE_PREFIX):
            return Path(self.database_url.removeprefix(parsers.SQLITE_PREFIX))
        return None


_PARSERS: dict[str, Callable[[str], object]] = {
    "DATA_DIR": parsers.path,
    "DATABASE_URL": parsers.database_url,
    "DATABASE_URL_FILE": parsers.from_file(parsers.database_url),
    "HOST": parsers.host,
    "PORT": parsers.port,
    "WEBHOOK_SECRET": parsers.secret,
    "WEBHOOK_SECRET_FILE": parsers.from_file(parsers.secret),
    "WEBHOOK_SECRET_PREVIOUS": parsers.optional_secret,
    "WEBHOOK_SECRET_PREVIOUS_FILE": parsers.from_file(parsers.optional_secret),
    "APP_ID": parsers.app_id,
    "PRIVATE_KEY": parsers.private_key,
    "PRIVATE_KEY_FILE": parsers.private_key_file,
    "GITHUB_API_URL": parsers.github_api_url,
    "GITHUB_LIMIT_FACTOR": parsers.factor,
    "REQUIRED_PERMISSIONS": parse_permissions,
    "WATCHED_FILES": parsers.repository_paths,
    "SETTLE_SECONDS": parsers.seconds,
    "INSTALLATIONS_INTERVAL": parsers.interval,
    "PROTECTION_INTERVAL": parsers.interval,
    "PULLS_INTERVAL": parsers.interval,
    "DELIVERIES_INTERVAL": parsers.interval,
    "RETENTION_DAYS": parsers.days,
    "RATE_LIMIT": parsers.count,
    "LOG_FORMAT": parsers.one_of("json", "text"),
    "LOG_LEVEL": parsers.one_of("debug", "info", "warning", "error", "critical"),
}
SETTING_NAMES = tuple(_PARSERS)
_CLIENT_SETTINGS = ("URL", "KEY")
# What Kubernetes gives every pod for a Service named hookstate, or hookstate-anything.
_SERVICE_VARIABLE = re.compile(
    r"(\w+_)?(SERVICE_HOST=|SERVICE_PORT\w*=|PORT_\d+_(TCP|UDP|SCTP)\w*=|PORT=(tcp|udp|sctp)://)"
)


class _Given(NamedTuple):
    """A setting as somebody wrote it."""

    name: str
    text: str
    origin: str

    def parse(self) -> Any:
        try:
            return _PARSERS[self.name](self.text)
        except ValueError as error:
            raise Mistake(f"{PREFIX}{self.name} in {self.origin}: {error}") from None


def load_settings() -> Settings:
    given = _by_field(".env", read_env_file(Path(".env"))) | _by_field(ENVIRONMENT, _environment())
    data_dir: Path = (
        given["data_dir"].parse()
        if "data_dir" in given
        else platformdirs.user_data_path("hookstate")
    )
    stored = data_dir / STORED_APP_FILE
    given = _by_field(str(stored), read_env_file(stored)) | given

    values = {name: setting.parse() for name, setting in given.items()}
    values["data_dir"] = data_dir
    _require_whole_credentials(given)
    return Settings(**values, origins={each.name: each.origin for each in given.values()})


def ensure_data_dir(settings: Settings) -> None:
    ensure_private_folder(settings.data_dir)


def webhook_secret(settings: Settings) -> tuple[str, str]:
    """The secret, generated on first use if none is set, and where an operator can find it."""
    if settings.webhook_secret:
        name = "WEBHOOK_SECRET" + ("_FILE" if "WEBHOOK_SECRET_FILE" in settings.origins else "")
        origin = settings.origins.get(name, ENVIRONMENT)
        return settings.webhook_secret, f"{PREFIX}{name} in {origin}"
    if settings.sqlite_path is None:
        raise Mistake(
            f"{PREFIX}WEBHOOK_SECRET must be set with PostgreSQL; "
            "give every replica the App's webhook secret"
        )
    ensure_data_dir(settings)
    path = settings.data_dir / "webhook-secret"
    return generated_secret(path), str(path)


def _environment() -> dict[str, str]:
    return {
        name.removeprefix(PREFIX): text
        for name, text in os.environ.items()
        if name.startswith(PREFIX) and not _SERVICE_VARIABLE.match(f"{name}={text}")
    }


def _by_field(origin: str, texts: Mapping[str, str]) -> dict[str, _Given]:
    """One source's settings, keyed by the field of Settings that each one fills."""
    _point_out_unknown([name for name in texts if name not in _PARSERS], origin)
    given: dict[str, _Given] = {}
    for name in filter(texts.__contains__, _PARSERS):
        text = _unwrapped(name, texts[name])
        # Blank means unset, as templates leave it. But a blank secret is one that went missing.
        if not text and name != "WEBHOOK_SECRET":
            continue
        field_name = name.lower().removesuffix("_file")
        if field_name in given:
            raise Mistake(
                f"{origin} sets both {PREFIX}{given[field_name].name} and {PREFIX}{name}; "
                "remove one"
            )
        given[field_name] = _Given(name, text, origin)
    return given


def _unwrapped(name: str, text: str) -> str:
    text = text.strip()
    is_secret = "SECRET" in name and not name.endswith("_FILE")
    # Docker's --env-file passes quotes on. In a secret they may be meant.
    if text[:1] in ("'", '"') and text[-1] == text[0] and not is_secret:
        return text[1:-1].strip()
    return text


def _point_out_unknown(names: Sequence[str], origin: str) -> None:
    for name in names:
        if name in _CLIENT_SETTINGS or name.startswith("TEST_"):
            continue
        nearest = get_close_matches(name.upper(), SETTING_NAMES, n=1, cutoff=0.5)
        hint = f"; did you mean {PREFIX}{nearest[0]}?" if nearest else ""
        note(f"hookstate: {PREFIX}{name} in {origin} is not a setting and is ignored{hint}")


def _require_whole_credentials(given: Mapping[str, _Given]) -> None:
    if "app_id" in given and "private_key" not in given:
        raise Mistake(
            f"{PREFIX}APP_ID is set without the App's key; "
            f"set {PREFIX}PRIVATE_KEY or {PREFIX}PRIVATE_KEY_FILE too"
        )
    if "private_key" in given and "app_id" not in given:
        raise Mistake(
            f"{PREFIX}{given['private_key'].name} is set without the App's id; "
            f"set {PREFIX}APP_ID too"
        )
