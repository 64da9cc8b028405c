"""The failure that an operator can put right."""


class Mistake(Exception):
    """One line that names the cause and the fix. It is shown without a traceback."""
