"""The Dockerfile and the Kubernetes manifest, as far as a machine with no engine can run them.

A temporary folder stands for the container's root, and this Python for the base image's.
"""

import json
import os
import re
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import aiohttp
import pytest
import yaml
from dockerfile_parse import DockerfileParser
from kubernetes_validate import ValidationError, validate

from fixtures.process import Server

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(600)]

CHECKOUT = Path(__file__).parents[2]
SERVICE, STATEFUL_SET = yaml.safe_load_all((CHECKOUT / "deploy/kubernetes.yaml").read_text())
POD = STATEFUL_SET["spec"]["template"]
[CONTAINER] = POD["spec"]["containers"]
# A test takes a free port on loopback, where a container has a network of its own.
ON_LOOPBACK = {"HOOKSTATE_HOST": "127.0.0.1", "HOOKSTATE_PORT": "0"}


class Image:
    """Carries out each instruction of the Dockerfile, and fails on one that it does not know."""

    def __init__(self, folder):
        self.folder, self.root, self.settings = folder, folder / "root", {}
        with (CHECKOUT / "Dockerfile").open("rb") as file:
            dockerfile = DockerfileParser(fileobj=file, parent_env={"PATH": os.defpath})
            steps, self.variables = dockerfile.structure, dockerfile.envs
        for step in steps:
            instruction, value = step["instruction"], step["value"]
            if instruction in ("FROM", "COPY", "RUN"):
                getattr(self, f"_{instruction.lower()}")(value)
            elif instruction != "COMMENT":
                self.settings[instruction] = value
        known = {"CMD", "ENTRYPOINT", "ENV", "EXPOSE", "HEALTHCHECK", "USER", "VOLUME", "WORKDIR"}
        assert self.settings.keys() <= known

    def inside(self, text):
        return re.sub(r"/(source|opt/hookstate|etc/hookstate|data)\b", rf"{self.root}\g<0>", text)

    def environment(self, **changes):
        return {name: self.inside(value) for name, value in (self.variables | changes).items()}

    def server(self, **variables):
        command = json.loads(self.settings["ENTRYPOINT"]) + json.loads(self.settings["CMD"])
        folder = Path(self.inside(self.settings["WORKDIR"]))
        return Server(command, folder, self.environment(**variables | ON_LOOPBACK))

    def _from(self, _):
        if self.root.exists():
            self.root.rename(self.folder / "build")
        (self.root / "etc").mkdir(parents=True)
        for name in ("passwd", "group"):
            (self.root / "etc" / name).touch()

    def _copy(self, arguments):
        *options, source, target = arguments.split()
        if options == ["--from=build"]:
            shutil.copytree(f"{self.folder}/build{source}", self.inside(target), symlinks=True)
            return
        assert (options, source) == ([], ".")
        allowed = re.findall("^!(.+)", (CHECKOUT / ".dockerignore").read_text(), re.MULTILINE)
        Path(self.inside(target)).mkdir()
        subprocess.run(["cp", "-r", *allowed, self.inside(target)], cwd=CHECKOUT, check=True)

    def _run(self, script):
        base_image = (
            f'python() {{ {sys.executable} "$@"; }}; '
            f'useradd() {{ /usr/sbin/useradd --prefix {self.root} "$@"; }}; '
        )
        subprocess.run(["sh", "-c", base_image + self.inside(script)], cwd=self.root, check=True)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("the Dockerfile's steps need root, as they have in a build")
    return Image(tmp_path_factory.mktemp("image"))


@pytest.mark.parametrize("version", ["1.28", "1.37"])
def test_the_manifest_fits_the_kubernetes_schema(version):
    for resource in (SERVICE, STATEFUL_SET):
        validate(resource, version, strict=True)
    with pytest.raises(ValidationError):
        validate(STATEFUL_SET | {"spec": STATEFUL_SET["spec"] | {"replica": 1}}, version, True)

    assert SERVICE["spec"]["selector"] == POD["metadata"]["labels"]


async def test_the_image_serves_as_docker_and_as_kubernetes_start_it(image, github, repo):
    """One test, so that parallel workers do not each build the image."""
    user, volume = image.settings["USER"], Path(image.inside(image.settings["VOLUME"])).stat()
    assert f":{user}:" in (image.root / "etc/passwd").read_text()
    assert (volume.st_uid, stat.S_IMODE(volume.st_mode)) == (int(user), 0o700)
    assert [port["containerPort"] for port in CONTAINER["ports"]] == [int(image.settings["EXPOSE"])]

    health_check = json.loads(image.settings["HEALTHCHECK"].removeprefix("CMD"))
    async with image.server() as server:
        assert subprocess.run(health_check, env=server.environment).returncode == 0
    assert subprocess.run(health_check, env=server.environment, capture_output=True).returncode == 1

    secret = {
        "app-id": str(github.app_id),
        "private-key": github.private_key,
        "webhook-secret": f"{github.webhook_secret}\n",
    }
    [mount] = (each["mountPath"] for each in CONTAINER["volumeMounts"] if each["name"] == "secrets")
    Path(image.inside(mount)).mkdir()
    for key, value in secret.items():
        Path(image.inside(mount), key).write_text(value)
    variables = {
        each["name"]: each.get("value") or secret[each["valueFrom"]["secretKeyRef"]["key"]]
        for each in CONTAINER["env"]
    }
    async with (
        image.server(**variables, HOOKSTATE_GITHUB_API_URL=github.url) as server,
        aiohttp.ClientSession(server.url) as session,
    ):
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            async with session.get(CONTAINER[probe]["httpGet"]["path"]) as answer:
                assert answer.status == 200, probe
        repo.open_pull()
        assert await github.deliver(url=server.webhook_url) == [202]
    assert "is not a setting" not in server.log.read_text()
