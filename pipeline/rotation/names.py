"""What the name of an extension or a column says that it holds."""

import re
from collections.abc import Sequence

from ..errors import InputError

VELOCITY = {"v", "vel", "velo", "velocity", "velocities", "vlos", "vobs", "gvel", "mom1", "rv"}
ERROR = {"e", "d", "er", "err", "errs", "error", "errors", "unc", "uncert", "uncertainty", "sd"}
ERROR |= {"std", "var", "variance", "ivar"}
FLUX = {"flux", "gflux", "mom0", "intensity"}
MASK = {"mask", "dq"}
DISPERSION = {"sig", "sigma", "disp", "dispersion"}
# Words that name no quantity
PLAIN = {"primary", "sci", "data", "map", "field", "los", "obs", "form", "formal", "stat", "kms"}
PLAIN |= {"km", "m", "s"}

_QUANTITY, _ERROR = ("|".join(sorted(each)) for each in (VELOCITY | FLUX, ERROR))


def words(name: str) -> set[str]:
    """'HA_VEL_ERR', 'e_V' and 'VELERR' each hold a velocity and an error."""
    found: set[str] = set()
    for word in re.findall(r"[a-z0-9]+", name.casefold().replace("moment", "mom")):
        joined = re.fullmatch(f"({_QUANTITY})({_ERROR})|({_ERROR})({_QUANTITY})", word)
        found |= {part for part in joined.groups() if part} if joined else {word}
    return found - PLAIN


def is_velocity(name: str) -> bool:
    return bool(words(name) & VELOCITY) and not is_something_else(name)


def is_something_else(name: str) -> bool:
    return bool(words(name) & (ERROR | FLUX | MASK | DISPERSION))


def companion(key: str, velocity: str, kind: set[str], names: Sequence[str]) -> str | None:
    """The name that holds this `kind` of thing for `velocity`: HA_FLUX for HA_VEL, or FLUX.

    `key` is the config's, by which the user settles a tie.
    """
    tracer = words(velocity) - VELOCITY
    of_kind = [name for name in names if words(name) & kind]
    own = [name for name in of_kind if words(name) - kind - VELOCITY == tracer]
    found = own or [name for name in of_kind if words(name) <= kind | VELOCITY]
    if kind is ERROR:  # a lone 'd' or 'e' may be anything
        found = [name for name in found if not words(name) <= {"d", "e"}]
        if not found:
            _refuse_doubtful_errors(key, velocity, names)
    found = [name for name in found if words(name) & VELOCITY] or found
    found = [name for name in found if words(name) - kind == words(velocity)] or found
    # Errors, variances and inverse variances of one quantity say the same.
    if len({frozenset(words(name) - kind) for name in found}) > 1:
        raise InputError(f"{key} could be {' or '.join(found)}; name one")
    return found[0] if found else None


def _refuse_doubtful_errors(key: str, velocity: str, names: Sequence[str]) -> None:
    """Such as v_err_lo and v_err_hi. Those of another velocity in the file leave no doubt."""
    known = [words(name) for name in names]
    doubtful = [
        name
        for name, held in zip(names, known, strict=True)
        if held & ERROR and held & VELOCITY and not held & DISPERSION and held - ERROR not in known
    ]
    if doubtful:
        raise InputError(
            f"{' or '.join(doubtful)} may hold the errors of {velocity}; name one as {key}, "
            "or give data.error: none"
        )
