"""A header's celestial WCS, where it can be trusted."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError

SIP = re.compile(r"[AB]P?_(ORDER|DMAX|\d+_\d+)")


def read_wcs(path: Path, header: Any, axes: list[int], hdus: Any) -> Any:
    """That of two `axes`, or None. `hdus` holds the lookup tables of a distortion, as HST's has."""
    from astropy.wcs import WCS
    from astropy.wcs.utils import wcs_to_celestial_frame

    header = _mended(header)
    if not any(re.match(r"CDELT[12]|(CD|PC)\d+_\d", key) for key in header):
        return None
    try:
        wcs = WCS(header, hdus, naxis=axes)
        wcs_to_celestial_frame(wcs)
    except (ValueError, KeyError, MemoryError):  # wcslib's errors for a malformed header
        return None
    # astropy would take ecliptic axes for equatorial ones, and axes with no projection as flat
    if not (wcs.is_celestial and re.match(r"(RA--|GLON)-\w{3}", wcs.wcs.ctype[wcs.wcs.lng])):
        return None
    _require_one_matrix(path, header, axes)
    return wcs


def has_stale_sip(header: Any) -> bool:
    """Resampling leaves the coefficients behind; the convention applies them only under -SIP."""
    return "A_ORDER" in header and not str(header.get("CTYPE1")).endswith("-SIP")


def _mended(header: Any) -> Any:
    """A copy without the common slips: DEC---TAN, with a dash too many, and 'Degrees'."""
    header = header.copy()
    for key in header["CTYPE*"]:
        if parts := re.fullmatch(r"([A-Z]{2,4})-+([A-Z]{3}.*)", str(header[key])):
            header[key] = f"{parts[1]:-<4}-{parts[2]}"
    for key in header["CUNIT*"]:
        if str(header[key]).lower().startswith("deg"):
            header[key] = "deg"
    if has_stale_sip(header):
        for key in set(filter(SIP.fullmatch, header)):
            del header[key]
    return header


def _require_one_matrix(path: Path, header: Any, axes: list[int]) -> None:
    """wcslib follows PC and other programs follow CD, so a header must not hold two that differ."""
    pairs = [(i, j) for i in axes for j in axes]
    cd = [header.get(f"CD{i}_{j}") for i, j in pairs]
    pc = [header.get(f"PC{i}_{j}", header.get(f"PC00{i}00{j}")) for i, j in pairs]
    if not (any(cd) and any(pc)):
        return
    by_cd = np.array([float(value or 0) for value in cd])
    by_pc = [
        float(header.get(f"CDELT{i}", 1)) * float(i == j if value is None else value)
        for (i, j), value in zip(pairs, pc, strict=True)
    ]
    if abs(by_cd - by_pc).max() > 0.01 * abs(by_cd).max():
        shown = [", ".join(f"{value:.3g}" for value in matrix) for matrix in (by_cd, by_pc)]
        raise InputError(
            f"{path}: the WCS's CD matrix ({shown[0]}) and its PC matrix times CDELT ({shown[1]}) "
            "disagree; delete the stale keywords from the header"
        )
