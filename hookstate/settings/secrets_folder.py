"""Private files in the data folder, each either whole on disk or absent."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from hookstate.errors import Mistake
from store.disk import sync_folder


def ensure_private_folder(folder: Path) -> None:
    fix = "set HOOKSTATE_DATA_DIR to a folder that this user can write"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # An empty folder was made for us. One with contents may be shared: leave its mode alone.
        if folder.stat().st_uid == os.geteuid() and not any(folder.iterdir()):
            folder.chmod(0o700)
    except FileExistsError:
        raise Mistake(f"the data folder {folder} is a file; {fix}") from None
    except OSError as error:
        raise Mistake(f"cannot use the data folder {folder} ({error.strerror}); {fix}") from None
    if not os.access(folder, os.W_OK | os.X_OK):
        raise Mistake(f"cannot write to the data folder {folder}; {fix}")


def create_private_file(path: Path, text: str) -> None:
    """Write a new 0600 file, synced to disk. Raises FileExistsError rather than overwrite."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent) as draft:
        draft.write(text)
        draft.flush()
        os.fsync(draft.fileno())
        # Unlike a rename, a link fails when another process got there first.
        os.link(draft.name, path)
    sync_folder(path.parent)


def generated_secret(path: Path) -> str:
    """The secret kept at `path`. Processes that race to create it all get the same one."""
    try:
        if not path.exists():
            with suppress(FileExistsError):
                create_private_file(path, secrets.token_hex(32) + "\n")
        secret = path.read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        raise Mistake(
            f"cannot keep a webhook secret in {path} ({error.strerror}); "
            "fix that, or set HOOKSTATE_WEBHOOK_SECRET"
        ) from None
    except UnicodeDecodeError:
        raise Mistake(f"{path} is not UTF-8 text; delete it to get a new secret") from None
    if not secret:
        raise Mistake(f"{path} is empty; delete it to get a new secret")
    return secret
