"""A gateway in one page: it claims each live conflict, gets it a push token and runs a "build".

It keeps no state, so run as many copies as you like. Needs HOOKSTATE_URL, a HOOKSTATE_KEY with
git.read and conflicts.claim, and the App's own GITHUB_APP_ID and GITHUB_PRIVATE_KEY_FILE (and
GITHUB_API_URL, off github.com). `make simulate` prints all five.
"""

import asyncio
import os
import sys
import uuid
from pathlib import Path
from typing import Any

import aiohttp
from gidgethub.aiohttp import GitHubAPI

Json = dict[str, Any]

NEEDED = {"contents": "write", "pull_requests": "write"}
CLAIM_SECONDS, SECONDS_FOR_A_PUSH_TO_SHOW = 3600, 60
MOST_ATTEMPTS = 3
# Each of these can bring a conflict to build, or turn an earlier no into a yes.
NEWS = "conflict.detected,conflict.released,factory.changed,installation.permissions_changed"


async def build(trigger: Json, token: str) -> None:
    """Yours to write: raise if it fails, and push with a lease on headSha."""
    print(f"build: {trigger['repository']}#{trigger['pullRequest']} {trigger['headSha']}")


class Gateway:
    def __init__(self, hookstate: aiohttp.ClientSession, github: GitHubAPI) -> None:
        self.hookstate, self.github = hookstate, github

    async def one_round(self) -> None:
        # The cursor comes first: whatever happens during the listing is then in the feed.
        now = await self.get("/v1/events", cursor="now")
        position: Json = {}
        while position != {"cursor": None}:
            page = await self.get("/v1/conflict-triggers", claimed="false", **position)
            for trigger in page["data"]:
                if trigger["attempts"] < MOST_ATTEMPTS:
                    await self.claim_and_build(f"/v1/conflict-triggers/{trigger['id']}/claim")
            position = page["pagination"]
        await self.get("/v1/events", type=NEWS, wait="30", **now["pagination"])

    async def claim_and_build(self, path: str) -> None:
        holder = str(uuid.uuid4())
        answer = await self.claim(path, holder, CLAIM_SECONDS)
        if not (trigger := answer.get("data")):
            print("no:", answer["error"]["code"])  # the next round, within 30 s, asks again
            return
        try:
            # A build must not outlast its claim.
            async with asyncio.timeout(CLAIM_SECONDS * 0.9):
                minted = await self.github.post(
                    f"/app/installations/{trigger['installationId']}/access_tokens",
                    data={"repository_ids": [trigger["repositoryId"]], "permissions": NEEDED},
                )
                await build(trigger, minted["token"])
            # Its push ends the trigger. Should the conflict remain, let the claim lapse soon.
            if "data" in await self.claim(path, holder, SECONDS_FOR_A_PUSH_TO_SHOW):
                return
        except Exception as error:
            print("failed:", type(error).__name__)
        (await self.hookstate.delete(path, params={"holder": holder})).release()

    async def claim(self, path: str, holder: str, seconds: int) -> Json:
        require = ",".join(f"{name}:{level}" for name, level in NEEDED.items())
        asked = {"holder": holder, "seconds": seconds, "require": require}
        while True:
            async with self.hookstate.post(path, json=asked) as response:
                if response.status != 429:
                    return await response.json()
            # Starting over instead could spend each minute's limit on the same first triggers.
            await asyncio.sleep(int(response.headers.get("Retry-After", 60)))

    async def get(self, path: str, **params: str) -> Json:
        async with self.hookstate.get(path, params=params, raise_for_status=True) as response:
            return await response.json()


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
        while True:
            try:
                await Gateway(hookstate, github).one_round()
            except (aiohttp.ClientError, TimeoutError) as error:
                print("starting over:", error)
                await asyncio.sleep(1)


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    asyncio.run(main())
