"""The forms that names and ids must have in a request."""

from typing import Annotated

from msgspec import Meta

from store.queries import factories

_PART = r"[^/\x00-\x1f]{1,256}"

NamePart = Annotated[str, Meta(pattern=f"^{_PART}$")]
FullName = Annotated[
    str, Meta(pattern=f"^{_PART}/{_PART}$", description="OWNER/NAME, in any case.")
]
OpaqueId = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.-]{1,100}$")]
FactoryName = Annotated[str, Meta(pattern=factories.NAME_PATTERN)]
LinkName = Annotated[str, Meta(pattern=factories.LINK_PATTERN)]
