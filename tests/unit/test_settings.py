import base64
import os
import re
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from hookstate.errors import Mistake
from hookstate.permissions import BUILD_PERMISSIONS, covers, parse_permissions
from hookstate.settings import (
    SETTING_NAMES,
    Settings,
    ensure_data_dir,
    load_settings,
    webhook_secret,
)
from hookstate.settings.env_file import format_env_file


def pem(key, form=serialization.PrivateFormat.TraditionalOpenSSL, passphrase=None):
    encryption = (
        serialization.BestAvailableEncryption(passphrase)
        if passphrase
        else serialization.NoEncryption()
    )
    return key.private_bytes(serialization.Encoding.PEM, form, encryption).decode()


RSA_KEY = rsa.generate_private_key(public_exponent=65537, key_size=2048)
KEY = pem(RSA_KEY)
KEY_LINE = KEY.splitlines()[5]
KEY_ESCAPED = KEY.replace("\n", "\\n")
KEY_BASE64 = base64.b64encode(KEY.encode()).decode()
PKCS8 = serialization.PrivateFormat.PKCS8


@pytest.fixture(autouse=True)
def load(tmp_path, monkeypatch):
    """Loads settings in an empty working folder, given an environment and a `.env`."""
    for name in [name for name in os.environ if name.startswith("HOOKSTATE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOOKSTATE_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)

    def load(env_file="", **environment):
        Path(".env").write_bytes(env_file.encode() if isinstance(env_file, str) else env_file)
        for name, value in environment.items():
            monkeypatch.setenv(f"HOOKSTATE_{name}", value)
        return load_settings()

    return load


def mistake(call, *args, **kwargs):
    with pytest.raises(Mistake) as raised:
        call(*args, **kwargs)
    message = str(raised.value)
    assert "\n" not in message
    return message


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_defaults(tmp_path):
    settings = load_settings()
    assert settings.sqlite_path == tmp_path / "data" / "hookstate.db"
    assert (settings.host, settings.port) == ("127.0.0.1", 8080)
    assert (settings.app_id, settings.private_key, settings.webhook_secret) == (None, None, None)
    assert settings.required_permissions == BUILD_PERMISSIONS
    assert settings.log_format == "json"
    assert not settings.data_dir.exists()


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("PORT", "0", 0),
        ("PORT", ' "9000" ', 9000),
        ("PORT", "", 8080),
        ("HOST", "[::1]", "::1"),
        ("SETTLE_SECONDS", "0", 0),
        ("PULLS_INTERVAL", "0.25", 0.25),
        ("RETENTION_DAYS", "1e-4", 0.0001),
        ("RATE_LIMIT", "5", 5),
        ("LOG_LEVEL", "DEBUG", "debug"),
        ("GITHUB_API_URL", "https://Git.example.com/api/v3/", "https://git.example.com/api/v3"),
        ("DATABASE_URL", "postgres://u:p@db/state", "postgresql://u:p@db/state"),
        ("DATABASE_URL", "postgresql+psycopg:///state", "postgresql:///state"),
        ("WEBHOOK_SECRET", '"quotes are kept"\n', '"quotes are kept"'),
        ("WEBHOOK_SECRET_PREVIOUS", "", None),
        ("GITHUB_LIMIT_FACTOR", "0.5", 0.5),
        ("WATCHED_FILES", " ./.a/b.yaml, /c d ,.a/b.yaml,", (".a/b.yaml", "c d")),
        ("WATCHED_FILES", "None", ()),
        ("REQUIRED_PERMISSIONS", "checks:read", {"checks": "read"}),
    ],
)
def test_values(load, name, text, expected):
    assert getattr(load(**{name: text}), name.lower()) == expected


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("PORT", "65536", "0 to 65535"),
        ("PORT", "80.5", "whole number"),
        ("HOST", "localhost:8080", "no port"),
        ("SETTLE_SECONDS", "-1", "from 0"),
        ("SETTLE_SECONDS", "nan", "seconds"),
        ("PULLS_INTERVAL", "0", "above 0"),
        ("PULLS_INTERVAL", "5m", "no unit"),
        ("RETENTION_DAYS", "inf", "days"),
        ("RETENTION_DAYS", "1e9", "up to"),
        ("RATE_LIMIT", "0", "above 0"),
        ("GITHUB_LIMIT_FACTOR", "0", "above 0"),
        ("WATCHED_FILES", ",".join("abcdefghijk"), "1 to 10"),
        ("WATCHED_FILES", "a/../b", "root"),
        ("WATCHED_FILES", "folder/", "root"),
        ("WATCHED_FILES", "a\nb", "printable"),
        ("LOG_FORMAT", "xml", "json, text"),
        ("WEBHOOK_SECRET", "", "empty"),
        ("WEBHOOK_SECRET", " ", "empty"),
        ("GITHUB_API_URL", "api.github.com", "https://"),
        ("GITHUB_API_URL", "https://github.com", "https://api.github.com"),
        ("GITHUB_API_URL", "https://git.example.com:port", "full address"),
        ("DATABASE_URL", "mysql://db/state", "postgresql://"),
        ("DATABASE_URL", "sqlite:///:memory:", "sqlite:///FILE"),
        ("REQUIRED_PERMISSIONS", "content:write", "did you mean contents?"),
        ("PRIVATE_KEY_FILE", "absent.pem", "absent.pem (No such file"),
    ],
)
def test_a_bad_value_names_the_setting_and_the_cause(load, name, text, cause):
    message = mistake(load, **{name: text})
    assert f"HOOKSTATE_{name} in the environment" in message
    assert cause in message


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("sqlite:///here.db", "here.db"),
        ("sqlite:////srv/there.db", "/srv/there.db"),
        ("postgresql://db/state", None),
    ],
)
def test_sqlite_path(load, tmp_path, url, expected):
    assert load(DATABASE_URL=url).sqlite_path == (expected and tmp_path / expected)


def test_environment_beats_env_file_beats_stored(load, tmp_path):
    (tmp_path / "data").mkdir()
    stored = {"PORT": "1", "HOST": "stored", "RATE_LIMIT": "1", "WEBHOOK_SECRET": "it's \\ #odd"}
    (tmp_path / "data" / "github-app.env").write_text(format_env_file(stored))
    settings = load("HOOKSTATE_PORT=2\nHOOKSTATE_HOST=file", PORT="3")
    assert (settings.port, settings.host, settings.rate_limit) == (3, "file", 1)
    assert settings.webhook_secret == stored["WEBHOOK_SECRET"]


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("HOOKSTATE_WEBHOOK_SECRET=a${HOME}b", id="no-interpolation"),
        pytest.param("A=1\r\nHOOKSTATE_WEBHOOK_SECRET=a${HOME}b\r\n", id="crlf"),
        pytest.param("\ufeffHOOKSTATE_WEBHOOK_SECRET=a${HOME}b", id="byte-order-mark"),
        pytest.param('HOOKSTATE_WEBHOOK_SECRET="a${HOME}b" # why', id="quotes-and-comment"),
        pytest.param("export HOOKSTATE_WEBHOOK_SECRET='a${HOME}b'", id="export"),
        pytest.param("  HOOKSTATE_WEBHOOK_SECRET = a${HOME}b  ", id="spaces"),
        pytest.param("hookstate_webhook_secret=a${HOME}b", id="lower-case"),
        pytest.param(
            "# hookstate\nOTHER=hookstate\nHOOKSTATE_WEBHOOK_SECRET=a${HOME}b", id="mixed"
        ),
    ],
)
def test_env_file_as_people_save_it(load, capsys, text):
    assert load(text).webhook_secret == "a${HOME}b"
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param("HOOKSTATE_PORT=1".encode("utf-16"), "as UTF-8", id="utf-16"),
        pytest.param("HOOKSTATE_PORT=1".encode("utf-16-le"), "as UTF-8", id="utf-16-unmarked"),
        pytest.param("A=1\n\nHOOKSTATE_WEBHOOK_SECRET hunter2", "line 3", id="no-equals"),
        pytest.param("HOOKSTATE_WEBHOOK_SECRET:hunter2==", "line 1", id="colon"),
        pytest.param('HOOKSTATE_WEBHOOK_SECRET="hunter2', "quotes", id="unclosed"),
        pytest.param('A="x\nHOOKSTATE_WEBHOOK_SECRET="hunter2"', "line 1", id="swallowed"),
        pytest.param("HOOKSTATE_WEBHOOK_SECRET=\u201chunter2\u201d", "curly", id="curly-quotes"),
        pytest.param("$env:HOOKSTATE_WEBHOOK_SECRET='hunter2'", "NAME=value", id="powershell"),
    ],
)
def test_an_unreadable_env_file_names_the_cause(load, content, cause):
    message = mistake(load, content)
    assert cause in message
    assert "hunter2" not in message


def test_the_variables_of_kubernetes_services_are_not_ours(load, capsys):
    services = {
        "PORT": "tcp://10.96.0.7:8080",
        "PORT_8080_TCP": "tcp://10.96.0.7:8080",
        "PORT_8080_TCP_ADDR": "10.96.0.7",
        "PORT_8080_TCP_PORT": "8080",
        "PORT_8080_TCP_PROTO": "tcp",
        "SERVICE_HOST": "10.96.0.7",
        "SERVICE_PORT": "8080",
        "SERVICE_PORT_HTTP": "8080",
    }
    services |= {f"DB_RW_{name}": value for name, value in services.items()}

    assert load("HOOKSTATE_PORT=9000", **services).port == 9000
    assert capsys.readouterr().err == ""


def test_every_secret_can_come_from_a_file(load):
    secrets = {each.name for each in fields(Settings) if not each.repr} - {"origins"}
    values = dict.fromkeys(secrets, "hunter2") | {
        "database_url": "postgresql://u:hunter2@db/state",
        "private_key": KEY,
    }
    for name, value in values.items():
        Path(name).write_text(f"{value}\r\n", encoding="utf-8-sig")

    settings = load(APP_ID="1", **{f"{name.upper()}_FILE": f'"{name}"' for name in secrets})

    assert {name: getattr(settings, name) for name in secrets} == values
    assert webhook_secret(settings)[1] == "HOOKSTATE_WEBHOOK_SECRET_FILE in the environment"


def test_only_the_previous_secret_may_be_an_empty_file(load):
    Path("empty").write_text("\n")
    assert load(WEBHOOK_SECRET_PREVIOUS_FILE="empty").webhook_secret_previous is None
    assert "it is empty" in mistake(load, WEBHOOK_SECRET_FILE="empty")


@pytest.mark.parametrize("text", ["hunter2", "/hunter2+=", "postgres://u:hunter2@db.example/a.key"])
def test_a_secret_in_place_of_its_path_is_not_repeated(load, text):
    message = mistake(load, WEBHOOK_SECRET_FILE=text)
    assert "cannot read the file" in message
    assert "hunter2" not in message


def test_a_folder_called_env_is_ignored():
    Path(".env").mkdir()
    assert load_settings().port == 8080


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("HOOKSTATE_WEBHOK_SECRET=hunter2", "did you mean HOOKSTATE_WEBHOOK_SECRET?"),
        ("HOOKSTATE_ZZZ=hunter2", "HOOKSTATE_ZZZ in .env is not a setting"),
        ("some hunter2 prose", "line 1, is not NAME=value and is ignored"),
        ("HOOKSTATE_HOST=hunter2\nHOOKSTATE_HOST=b", "more than once"),
    ],
)
def test_warnings(load, capsys, text, warning):
    load(text)
    printed = capsys.readouterr().err
    assert warning in printed
    assert "hunter2" not in printed


def test_settings_of_clients_and_tests_get_no_warning(load, capsys):
    load(URL="http://127.0.0.1:8080", KEY="hsk_1", TEST_DATABASE_URL="postgresql:///test")
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(KEY, id="as-downloaded"),
        pytest.param(KEY_ESCAPED, id="literal-newlines"),
        pytest.param(KEY.replace("\n", "\\\\r\\\\n"), id="escaped-twice"),
        pytest.param(f'"{KEY_ESCAPED}"', id="quoted"),
        pytest.param(KEY.replace("\n", "\r\n"), id="crlf"),
        pytest.param(KEY.replace("\n", " "), id="folded-onto-one-line"),
        pytest.param(KEY_BASE64, id="base64"),
        pytest.param(base64.encodebytes(KEY.encode()).decode(), id="wrapped-base64"),
        pytest.param(pem(RSA_KEY, PKCS8), id="pkcs8"),
    ],
)
def test_private_key_forms(load, text):
    assert load(APP_ID="1", PRIVATE_KEY=text).private_key == KEY


@pytest.mark.parametrize(
    "value",
    [
        pytest.param(KEY, id="unquoted"),
        pytest.param(KEY.replace("\n", "\r\n"), id="unquoted-crlf"),
        pytest.param(f"\n{KEY}", id="from-the-next-line"),
        pytest.param(f'"{KEY}"', id="double-quoted"),
        pytest.param(f"'{KEY}'", id="single-quoted"),
        pytest.param(KEY_ESCAPED, id="one-line"),
    ],
)
def test_private_key_in_env_file(load, capsys, value):
    assert load(f"HOOKSTATE_PRIVATE_KEY={value}\nHOOKSTATE_APP_ID=1").private_key == KEY
    assert capsys.readouterr().err == ""


def test_a_key_file_overrides_a_key_from_a_weaker_source(load):
    Path("app.pem").write_text(KEY, encoding="utf-8-sig")
    settings = load("HOOKSTATE_PRIVATE_KEY=old", APP_ID="1", PRIVATE_KEY_FILE="app.pem")
    assert settings.private_key == KEY


@pytest.mark.parametrize(
    ("environment", "cause"),
    [
        pytest.param({}, "without the App's key", id="id-alone"),
        pytest.param({"APP_ID": "", "PRIVATE_KEY": KEY}, "without the App's id", id="key-alone"),
        pytest.param({"PRIVATE_KEY": KEY, "PRIVATE_KEY_FILE": "a.pem"}, "remove one", id="both"),
        pytest.param({"PRIVATE_KEY": KEY[:900]}, "cut short", id="truncated"),
        pytest.param({"PRIVATE_KEY": KEY.replace(KEY_LINE, "")}, "damaged", id="line-lost"),
        pytest.param({"PRIVATE_KEY": "app.pem"}, "PRIVATE_KEY_FILE", id="path-for-key"),
        pytest.param({"PRIVATE_KEY_FILE": KEY}, "the key itself", id="key-for-path"),
        pytest.param({"PRIVATE_KEY": "SHA256:abc="}, "not a PEM", id="fingerprint"),
        pytest.param({"PRIVATE_KEY": KEY.replace("PRIVATE", "PUBLIC")}, "PUBLIC", id="public"),
        pytest.param({"PRIVATE_KEY": pem(RSA_KEY, passphrase=b"x")}, "passphrase", id="encrypted"),
        pytest.param(
            {"PRIVATE_KEY": pem(ec.generate_private_key(ec.SECP256R1()), PKCS8)},
            "not an RSA key",
            id="elliptic",
        ),
    ],
)
def test_unusable_credentials(load, environment, cause):
    assert cause in mistake(load, **{"APP_ID": "1"} | environment)


@pytest.mark.parametrize("text", [KEY, KEY_BASE64, KEY_LINE], ids=["pem", "base64", "one-line"])
@pytest.mark.parametrize("name", [name for name in SETTING_NAMES if name != "DATA_DIR"])
def test_a_key_pasted_anywhere_is_not_repeated(load, name, text):
    try:
        load(**{name: text})
    except Mistake as error:
        assert KEY_LINE[:20].lower() not in str(error).lower()  # noqa: PT017
        assert KEY_BASE64[100:120].lower() not in str(error).lower()  # noqa: PT017


def test_repr_holds_no_secret(load):
    settings = load(
        APP_ID="1",
        PRIVATE_KEY=KEY,
        WEBHOOK_SECRET="hunter2",
        WEBHOOK_SECRET_PREVIOUS="hunter2",
        DATABASE_URL="postgresql://u:hunter2@db/state",
    )
    assert "hunter2" not in repr(settings)
    assert KEY_LINE not in repr(settings)


def test_racing_starts_share_one_private_generated_secret(load):
    settings = load()
    with ThreadPoolExecutor(16) as pool:
        [(secret, where)] = set(pool.map(webhook_secret, [settings] * 16))
    [file] = settings.data_dir.iterdir()
    assert (len(secret), where) == (64, str(file))
    assert (mode(settings.data_dir), mode(file)) == (0o700, 0o600)


def test_a_set_secret_says_where_it_is_set(load):
    settings = load("HOOKSTATE_WEBHOOK_SECRET=s")
    assert webhook_secret(settings) == ("s", "HOOKSTATE_WEBHOOK_SECRET in .env")


def test_an_emptied_secret_file_is_never_used(load):
    settings = load()
    Path(webhook_secret(settings)[1]).write_text("\n")
    assert "is empty" in mistake(webhook_secret, settings)


def test_postgresql_needs_a_set_secret(load):
    assert "must be set" in mistake(webhook_secret, load(DATABASE_URL="postgresql://db/state"))


@pytest.mark.parametrize("folder", ["file", "file/below"])
def test_an_unusable_data_folder(load, folder):
    Path("file").touch()
    assert "set HOOKSTATE_DATA_DIR" in mistake(ensure_data_dir, load(DATA_DIR=folder))


@pytest.mark.parametrize(("contents", "expected"), [([], 0o700), (["theirs"], 0o755)])
def test_an_existing_folder_is_made_private_only_when_empty(load, contents, expected):
    settings = load()
    settings.data_dir.mkdir()
    settings.data_dir.chmod(0o755)
    for name in contents:
        (settings.data_dir / name).touch()
    ensure_data_dir(settings)
    assert mode(settings.data_dir) == expected


def test_loading_settings_imports_nothing_slow():
    script = "import sys, hookstate.settings as s; s.load_settings(); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"aiohttp", "cryptography", "pydantic", "rich", "sqlalchemy"} & set(imported)


def test_every_setting_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "settings.md").read_text()
    assert re.findall(r"^\| `(\w+)`", page, re.MULTILINE) == list(SETTING_NAMES)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" Contents : WRITE , checks:read, ", {"contents": "write", "checks": "read"}),
        ("contents:write,contents:read", {"contents": "write"}),
        ("contents:read,contents:write", {"contents": "write"}),
    ],
)
def test_parse_permissions(text, expected):
    assert parse_permissions(text) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("pull-requests:write", "did you mean pull_requests"),
        ("contents", "no level"),
        ("contents:rw", "not a level"),
        ("contents:write checks:read", "commas"),
        (" , ", "no permission"),
    ],
)
def test_bad_permissions(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_permissions(text)


@pytest.mark.parametrize(
    ("granted", "required", "expected"),
    [
        ("read", "read", True),
        ("admin", "write", True),
        ("read", "write", False),
        (None, "read", False),
        ("unheard-of", "read", False),
    ],
)
def test_covers(granted, required, expected):
    assert covers(granted, required) is expected
