"""What the config says of the galaxy, held against what its velocities show."""

from ..arrays import Arrays
from ..config.image import HUBBLE_DISTANCE
from ..errors import InputError
from .config import LIGHT_SPEED, RotationConfig
from .priors import SYSTEMIC_WIDTH

RECEDING = 2000.0  # km/s: a greater v_sys was not subtracted, and is more than a peculiar motion


def check_against_data(config: RotationConfig, data: Arrays) -> None:
    target, measured = config.target, float(data["guess_v_sys"])
    spec = config.parameters.get("v_sys")
    key, stated = ("target.v_sys", target.v_sys) if spec is None else ("parameters.v_sys", spec)
    if isinstance(stated, float) and abs(stated - measured) > 3 * SYSTEMIC_WIDTH:
        cause = "they may have had v_sys subtracted"
        if abs(measured) > RECEDING / 2:
            cause = "it may be another galaxy's, or in another convention (radio or optical)"
        raise InputError(
            f"{key} = {stated:g} km/s, but the velocities centre on {round(measured)}: {cause}. "
            "Remove the key; target.redshift takes a catalogue's value"
        )
    if measured < RECEDING:
        return
    beta = measured / LIGHT_SPEED
    z = beta / (1 - beta) if data["convention"] == "radio" and beta < 1 else beta
    if target.redshift is not None and abs(target.redshift - z) > 0.2 * z + 0.003:
        raise InputError(
            f"target.redshift = {target.redshift:g}, but the velocities centre on "
            f"{measured:.0f} km/s, a redshift of {z:.3g}; correct the key"
        )
    if target.distance is not None and not 1 / 5 < target.distance / (HUBBLE_DISTANCE * z) < 5:
        raise InputError(
            f"target.distance = {target.distance:g} Mpc, but the velocities centre on "
            f"{measured:.0f} km/s, which means about {HUBBLE_DISTANCE * z:.0f} Mpc; correct the key"
        )
