"""How a command ends."""

from enum import IntEnum


class InputError(ValueError):
    """The user's input is at fault. The message names the cause and the way forward."""


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    UNCONVERGED = 3
    SIGNALLED = 75
