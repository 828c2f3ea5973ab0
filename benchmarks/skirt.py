"""The unit of cost, one SKIRT image: FGC 79 with 5e6 packets, on one thread.

python -m benchmarks.skirt PATH_TO_SKIRT
"""

import argparse
import resource
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from astropy.io import fits

SKI_FILE = Path(__file__).with_name("timing_fgc79.ski")


def _children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def read_shares(instrument, part):
    """One of an instrument's images, as each pixel's share of the dust-free flux."""
    image, transparent = (
        np.squeeze(fits.getdata(f"{instrument}_{name}.fits")).astype(float)
        for name in (part, "transparent")
    )
    return image / transparent.sum()


def run(binary):
    """SKIRT's CPU seconds, and its image as each pixel's share of the dust-free flux."""
    with tempfile.TemporaryDirectory() as folder:
        before = _children_seconds()
        command = [binary, "-t", "1", "-b", "-o", folder, SKI_FILE.resolve()]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds = _children_seconds() - before
        return seconds, read_shares(Path(folder, f"{SKI_FILE.stem}_i0"), "total")


def cpu_seconds(binary):
    """The CPU seconds of one SKIRT image on this machine."""
    return run(binary)[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    print(f"One SKIRT image: {cpu_seconds(parser.parse_args().binary):.1f} CPU s")
