"""A gateway in one page: it gives each live conflict one push token, and starts a "build".

Needs HOOKSTATE_URL and HOOKSTATE_KEY, and the App's own GITHUB_APP_ID and GITHUB_PRIVATE_KEY_FILE
(and GITHUB_API_URL, off github.com). Triggers already built are remembered in ./built.txt.
"""

import asyncio
import os
import sys
from pathlib import Path
from typing import Any

import aiohttp
import gidgethub
from gidgethub.aiohttp import GitHubAPI

Json = dict[str, Any]

NEEDED = {"contents": "write", "pull_requests": "write"}
# Each of these can turn an earlier no into a yes.
SECOND_CHANCES = "factory.changed,installation.permissions_changed,pull_request.edited"
BUILT = Path("built.txt")


class Gateway:
    def __init__(self, hookstate: aiohttp.ClientSession, github: GitHubAPI) -> None:
        self.hookstate, self.github = hookstate, github
        self.built = set(BUILT.read_text().split()) if BUILT.exists() else set()

    async def follow(self) -> None:
        # The cursor comes first: whatever happens during the listing is then in the feed.
        page = await self.get("/v1/events", cursor="now")
        await self.consider_all()
        while True:
            cursor, types = page["pagination"]["cursor"], f"conflict.detected,{SECOND_CHANCES}"
            page = await self.get("/v1/events", cursor=cursor, type=types, wait="30")
            if any(event["type"] != "conflict.detected" for event in page["data"]):
                await self.consider_all()
            else:
                for event in page["data"]:
                    await self.consider(event["data"])

    async def consider_all(self, **params: str) -> None:
        page = await self.get("/v1/conflict-triggers", **params)
        for trigger in page["data"]:
            await self.consider(trigger)
        if cursor := page["pagination"]["cursor"]:
            await self.consider_all(cursor=cursor)

    async def consider(self, trigger: Json) -> None:
        if trigger["id"] in self.built:
            return
        verified = await self.ask("POST", f"/v1/conflict-triggers/{trigger['id']}/verify")
        if verified is None:
            return
        require = ",".join(f"{name}:{level}" for name, level in NEEDED.items())
        access = f"/v1/repositories/{verified['repository']}/access"
        if await self.ask("GET", access, require=require) is None:
            return
        minted = await self.github.post(
            f"/app/installations/{verified['installationId']}/access_tokens",
            data={"repository_ids": [verified["repositoryId"]], "permissions": NEEDED},
        )
        start_build(verified, minted["token"])
        self.built.add(trigger["id"])
        with BUILT.open("a") as file:
            print(trigger["id"], file=file)

    async def get(self, path: str, **params: str) -> Json:
        async with self.hookstate.get(path, params=params, raise_for_status=True) as response:
            return await response.json()

    async def ask(self, method: str, path: str, **params: str) -> Json | None:
        """None for a plain no. No answer raises, so that the trigger is asked about again."""
        async with self.hookstate.request(method, path, params=params) as response:
            if response.status in (404, 409):
                print("no:", (await response.json())["error"]["code"], flush=True)
                return None
            response.raise_for_status()
            return (await response.json())["data"]


def start_build(trigger: Json, token: str) -> None:
    """Yours to write. Push with a lease on headSha, in case the head moves meanwhile."""
    print(
        f"build: {trigger['repository']}#{trigger['pullRequest']} {trigger['headSha']}", flush=True
    )


async def main() -> None:
    headers = {"Authorization": f"Bearer {os.environ['HOOKSTATE_KEY']}"}
    async with (
        aiohttp.ClientSession(os.environ["HOOKSTATE_URL"], headers=headers) as hookstate,
        aiohttp.ClientSession() as session,
    ):
        github = GitHubAPI(
            session,
            "example-gateway",
            app_id=os.environ["GITHUB_APP_ID"],
            private_key=Path(os.environ["GITHUB_PRIVATE_KEY_FILE"]).read_text(),
            base_url=os.environ.get("GITHUB_API_URL", "https://api.github.com"),
        )
        gateway = Gateway(hookstate, github)
        while True:
            try:
                await gateway.follow()
            except (aiohttp.ClientError, TimeoutError, gidgethub.GitHubException) as error:
                # Starting over is always safe, so it serves for a restart, a 410 and a 503 alike.
                print(f"starting over: {error}", file=sys.stderr)
                headers = getattr(error, "headers", None) or {}
                await asyncio.sleep(int(headers.get("Retry-After", 1)))


if __name__ == "__main__":
    asyncio.run(main())
