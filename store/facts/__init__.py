"""What a delivery or a read of GitHub tells us. `store.apply` is the one path that stores them."""

from msgspec import Struct


class Fact(Struct, frozen=True):
    pass
