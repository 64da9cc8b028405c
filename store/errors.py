"""What the store says when it cannot do as asked. Each message is fit to show to a user."""


class StoreError(Exception):
    pass


class Unavailable(StoreError):
    """The database is locked, full or out of reach. The same request may succeed later."""


class StatementFailed(StoreError):
    """The database refuses our SQL, as when an index is missing. Waiting will not help."""


class NotFound(StoreError):
    """No such thing, or none that the caller may see."""


class Invalid(StoreError):
    """The request makes no sense, and repeating it will not help."""


class CursorExpired(StoreError):
    """The feed no longer holds what follows this cursor."""
