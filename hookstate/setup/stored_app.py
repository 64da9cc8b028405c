"""The settings that `hookstate setup` leaves in the data folder."""

import base64
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from hookstate.errors import Mistake
from hookstate.permissions import format_permissions
from hookstate.settings.env_file import format_env_file
from hookstate.settings.secrets_folder import create_private_file
from hookstate.setup.manifest import Plan


class RegisteredApp(msgspec.Struct):
    """GitHub's answer to a manifest. It gives the key and the secret only this once."""

    id: int
    html_url: str
    pem: str
    webhook_secret: str | None = None

    def __repr__(self) -> str:
        return f"RegisteredApp(id={self.id})"


def settings_for(app: RegisteredApp, plan: Plan) -> dict[str, str]:
    return {
        "GITHUB_API_URL": plan.api_url,
        "APP_ID": str(app.id),
        # On one line, the file also suits systemd's EnvironmentFile and Docker's --env-file.
        "PRIVATE_KEY": base64.b64encode(app.pem.encode()).decode(),
        "WEBHOOK_SECRET": app.webhook_secret or secrets.token_hex(32),
        "REQUIRED_PERMISSIONS": format_permissions(plan.required_permissions),
    }


def check_writable(path: Path) -> None:
    """Fail now, while there is no key to lose, if `path` could not be written."""
    probe = path.with_name(f"probe-{secrets.token_hex(4)}")
    try:
        create_private_file(probe, "-" * 4096)
        probe.unlink()
    except OSError as error:
        raise Mistake(
            f"cannot write in {path.parent} ({error.strerror}); "
            "fix that, or set HOOKSTATE_DATA_DIR to another folder"
        ) from None


def store(path: Path, values: Mapping[str, str], *, replace: bool) -> Path | None:
    """Write `values` to `path`. Returns where the file that it replaced is now kept."""
    kept = None
    try:
        if replace and path.exists():
            # It may hold the only copy of the earlier App's key.
            kept = path.rename(f"{path}.{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}")
        create_private_file(path, format_env_file(values))
    except FileExistsError:
        raise Mistake(
            f"{path} has appeared since setup began; move it away and reload the page"
        ) from None
    except OSError as error:
        raise Mistake(
            f"cannot write {path} ({error.strerror}); fix that and reload the page"
        ) from None
    return kept
