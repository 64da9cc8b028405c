"""A limit for JSON that is kept whole.

The decoders go as deep as the stack does, over 20,000 levels, but Python code stops near 1,000.
"""

MOST_LEVELS = 64


def is_too_deep(value: object, levels_left: int = MOST_LEVELS) -> bool:
    if not isinstance(value, dict | list):
        return False
    members = value.values() if isinstance(value, dict) else value
    return levels_left == 0 or any(is_too_deep(each, levels_left - 1) for each in members)
