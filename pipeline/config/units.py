"""Units as people and pipelines write them, through astropy's parser."""

import re
import warnings
from functools import lru_cache
from typing import Any

# Words in any letter case. They are replaced before parsing, since astropy's own aliases yield to
# its units: it takes 'mpc' for a milliparsec and 'S' for a siemens.
ALIASES = {
    "deg": "deg(ree)?s?",
    "arcmin": "arcmin(ute)?s?|amin|'",
    "arcsec": "arcsec(ond)?s?|asec|\"|''",
    "rad": "rad(ian)?s?",
    "h": "h|hrs?|hours?",
    "s": "s|sec(ond)?s?",
    "Mpc": "mpc",
    "kpc": "kpc",
    "km": "km",
    "m": "m|met(e?r|re)s?",
    "cm": "cm",
    "Angstrom": "a|ang(strom)?s?",
    "Hz": "hz",
    "sr": "sr",
    "erg": "ergs?",
    "Jy": "jy|janskys?",
    "uJy": "(u|mu|micro)(jy|janskys?)",
    "nJy": "(n|nano)(jy|janskys?)",
    "nanomaggy": "nmgy|nanomagg(y|ies?)",
    "mgy": "magg(y|ies?)",
    "mag": "mags?",
    "ct": "(ct|cnt|count|photon)s?",
    "ct/s": "cps",
    "electron": "electrons?",
    "pix": "pix(el)?s?|spaxel",
}


@lru_cache(256)
def parse_unit(text: str) -> Any:
    """The astropy unit that a text names, or None."""
    import astropy.units as u

    def standard(word: re.Match[str]) -> str:
        meant = (name for name, forms in ALIASES.items() if re.fullmatch(forms, word[0], re.I))
        return next(meant, word[0])

    text = re.sub(r"(?i)\bkms(ec)?(\^?-1)?\b", "km/s", text.strip()).replace("MJY/SR", "MJy/sr")
    if power := re.fullmatch(r"\((.+)\)(?:\^|\*\*)?\(?(-?2)\)?", text):
        base = parse_unit(power[1])
        return base and base ** int(power[2])
    try:
        with warnings.catch_warnings(action="ignore"):  # of forms that FITS discourages
            return u.Unit(re.sub(r"(?<![\w.])[A-Za-z]+|^['\"]+$", standard, text))
    except (TypeError, ValueError):
        return None
