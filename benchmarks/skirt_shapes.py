"""Make SKIRT's images of a broken disc, a hole in the dust, and dust that ends inside the stars.

python -m benchmarks.skirt_shapes PATH_TO_SKIRT
"""

import argparse
import copy
import subprocess
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from astropy.io import fits
from scipy.integrate import quad

from .references import SKIRT_SHAPES
from .skirt import SKI_FILE, read_shares

PACKETS = 8_000_000
INCLINATIONS = (70, 88)
PIXEL = 0.58  # kpc, as in the ski file
COMMON = {"ALBEDO": 0.6, "G": 0.55, "H_S": 6, "Z_S": 0.6, "R_S": 28}
COMMON |= {"TAU": 2.5, "H_D": 9, "Z_D": 0.4, "R_D": 28}
SHAPES = {
    "break": {"H_S": 15, "R_BREAK": 14, "H_OUT": 3.5},
    "hole": {"TAU": 5, "R_HOLE": 7},
    "short_dust": {"R_D": 10},
}


def kpc(**lengths):
    return {name: f"{length} kpc" for name, length in lengths.items()}


def set_stars(root, shape):
    """A broken disc is a disc and a ring, whose luminosities make the light continuous."""
    bend = shape.get("R_BREAK", shape["R_S"])
    rings = [(0, bend, shape["H_S"])]
    if "R_BREAK" in shape:
        rings.append((bend, shape["R_S"], shape["H_OUT"]))
    sources = root.find(".//sources")
    template = sources[0]
    sources.remove(template)
    for start, end, length in rings:
        source = copy.deepcopy(template)
        source.find(".//ExpDiskGeometry").attrib |= kpc(
            scaleLength=length, scaleHeight=shape["Z_S"], minRadius=start, maxRadius=end
        )
        light = quad(lambda r, h: r * np.exp((bend - r) / h), start, end, args=(length,))[0]
        normalisation = source.find(".//SpecificLuminosityNormalization")
        normalisation.set("specificLuminosity", f"{1e8 * light} Lsun")
        sources.append(source)


def set_dust(root, shape):
    """The optical depth is given along the midplane, since there is none along a hole's axis."""
    length, height, radius = shape["H_D"], shape["Z_D"], shape["R_D"]
    hole = shape.get("R_HOLE", 0)
    root.find(".//media//ExpDiskGeometry").attrib |= kpc(
        scaleLength=length, scaleHeight=height, minRadius=hole, maxRadius=radius
    )
    depth = shape["TAU"] / height * length * (np.exp(-hole / length) - np.exp(-radius / length))
    root.find(".//OpticalDepthMaterialNormalization").attrib |= {
        "axis": "X",
        "opticalDepth": str(depth),
    }
    root.find(".//MeanListDustMix").attrib |= {
        "albedos": "{ALBEDO},{ALBEDO}".format(**shape),
        "asymmetryParameters": "{G},{G}".format(**shape),
    }
    grid = root.find(".//Cylinder2DSpatialGrid")
    grid.attrib |= kpc(maxRadius=radius, minZ=-10 * height, maxZ=10 * height)
    grid.find(".//LinMesh").set("numBins", str(2 * radius))  # an edge at every half kpc


def ski_file(shape):
    tree = ElementTree.parse(SKI_FILE)
    root = tree.getroot()
    root.find("MonteCarloSimulation").set("numPackets", str(PACKETS))
    set_stars(root, shape)
    set_dust(root, shape)
    instruments = root.find(".//instruments")
    template = instruments[0]
    instruments.remove(template)
    for angle in INCLINATIONS:
        instruments.append(copy.deepcopy(template))
        instruments[-1].attrib |= {"instrumentName": f"i{angle}", "inclination": f"{angle} deg"}
    return tree


def make(binary, name, shape):
    """Each image is averaged with its mirror image; half their difference is its noise."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"{name}.ski")
        ski_file(shape).write(path, encoding="UTF-8", xml_declaration=True)
        command = [binary, "-t", "1", "-b", "-o", folder, path]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        for angle in INCLINATIONS:
            direct, scattered = (
                read_shares(Path(folder, f"{name}_i{angle}"), part)
                for part in ("primarydirect", "primaryscattered")
            )
            images = {
                "DIRECT": direct + direct[:, ::-1],
                "SCATTERED": scattered + scattered[:, ::-1],
                "NOISE_A": direct + scattered - (direct + scattered)[:, ::-1],
            }
            header = fits.Header(shape | {"INCL": angle, "PIXKPC": PIXEL, "PACKETS": PACKETS})
            hdus = [fits.ImageHDU(np.float32(image / 2), name=key) for key, image in images.items()]
            fits.HDUList([fits.PrimaryHDU(header=header), *hdus]).writeto(
                SKIRT_SHAPES / f"{name}_i{angle}.fits.gz", overwrite=True
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    binary = parser.parse_args().binary
    for name, changes in SHAPES.items():
        make(binary, name, COMMON | changes)
