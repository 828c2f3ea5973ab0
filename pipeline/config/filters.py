"""The filters that a config can name, with their wavelengths in Angstrom."""

WAVELENGTHS = {
    "galex_fuv": 1538.6,
    "galex_nuv": 2315.7,
    # Swift
    "uvot_w2": 1928.0,
    "uvot_m2": 2246.0,
    "uvot_w1": 2600.0,
    "uvot_u": 3465.0,
    "uvot_b": 4392.0,
    "uvot_v": 5468.0,
    # AstroSat
    "uvit_f148w": 1481.0,
    "uvit_f154w": 1541.0,
    "uvit_f169m": 1608.0,
    "uvit_f172m": 1717.0,
    "uvit_n219m": 2196.0,
    "uvit_n242w": 2418.0,
    "uvit_n245m": 2447.0,
    "uvit_n263m": 2632.0,
    "uvit_n279n": 2792.0,
    # SDSS, and Pan-STARRS's y
    "u": 3551.0,
    "g": 4686.0,
    "r": 6166.0,
    "i": 7480.0,
    "z": 8932.0,
    "y": 9620.0,
    # Johnson-Cousins
    "U": 3663.0,
    "B": 4361.0,
    "V": 5470.0,
    "R": 6407.0,
    "I": 7980.0,
    # UKIDSS's Y, and 2MASS
    "Y": 10305.0,
    "J": 12350.0,
    "H": 16620.0,
    "K": 21590.0,
    "Ks": 21590.0,
    # Spitzer
    "irac1": 35500.0,
    "irac2": 44930.0,
}
