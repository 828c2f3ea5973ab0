"""Choose, at import, the build of a kernel that suits this CPU."""

import importlib
import os
from types import ModuleType

from ._cpu import instruction_sets


def _choose() -> str:
    supported = instruction_sets()
    wanted = os.environ.get("RT_CORE_ISA", supported[-1])
    if wanted not in supported:
        raise ImportError(f"RT_CORE_ISA={wanted}, but this CPU runs only {', '.join(supported)}")
    return wanted


INSTRUCTION_SET = _choose()


def load_kernel(name: str) -> ModuleType:
    """Import the module `name`, or its sibling `name_avx2` or `name_avx512`."""
    suffix = "" if INSTRUCTION_SET == "baseline" else f"_{INSTRUCTION_SET}"
    return importlib.import_module(name + suffix)
