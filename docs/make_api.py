"""Write docs/api.md from the docstrings: python -m docs.make_api"""

import inspect
import re
from pathlib import Path

import dustlane
from dustlane.problem import Problem
from dustlane.store.run import Run

PAGE = Path(__file__).with_name("api.md")
FUNCTIONS = "init check mock forecast fit load open_run write_report figures register"
CLASSES = {
    Problem: "log_likelihood log_prior prior_transform model_image",
    Run: "samples read summary state config data",
    dustlane.Kind: "slots log_likelihood",
    dustlane.Slot: "",
    dustlane.Prior: "",
    dustlane.InputError: "",
}


def entry(name, thing, level):
    """A heading, the call without its annotations, and the docstring."""
    call = ""
    if inspect.isfunction(thing) or thing in (dustlane.Slot, dustlane.Prior):
        given = inspect.signature(thing).parameters.values()
        bare = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
        call = f"`{name}{inspect.Signature(bare)}`\n\n"
    text = re.sub(r"(?<=\S)\n(?!\n|- ) *", " ", inspect.getdoc(thing))
    return f"{'#' * level} `{name}`\n\n{call}{text}\n"


def page():
    parts = ["# Reference\n\nMade from the docstrings. [From Python](python.md) has examples.\n"]
    parts += [entry(name, getattr(dustlane, name), 2) for name in FUNCTIONS.split()]
    for owner, members in CLASSES.items():
        parts.append(entry(owner.__name__, owner, 2))
        parts += [entry(f"{owner.__name__}.{n}", getattr(owner, n), 3) for n in members.split()]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())
