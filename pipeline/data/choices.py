"""What was chosen in reading an image, for the user to see and to overrule."""

from typing import Any, NamedTuple


class Choice(NamedTuple):
    subject: str  # such as "Zero point 22.5"; no file's name, which a resumed run may change
    reason: str  # such as "from the header's MAGZERO"
    value: Any = None  # of the key in `data` that would state it; None if there is nothing to add

    def __str__(self) -> str:
        return f"{self.subject}, {self.reason}."


Choices = dict[str, Choice]  # by key
STATED = "as stated"
