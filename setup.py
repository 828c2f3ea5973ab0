"""Build the Cython kernels. Everything else is declared in pyproject.toml."""

import platform
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

# These let lane loops vectorise. -ffast-math would change the whole process's arithmetic, and
# -march=native would tie a cluster's build to the CPU of its login node.
FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-fno-signed-zeros", "-fno-wrapv"]
FLAGS += ["-Wno-psabi"]  # wide vectors pass only between inlined functions

# A source named *_avx2.pyx or *_avx512.pyx only includes a kernel, to compile it for that set.
INSTRUCTION_SETS = {
    "avx2": ["-mavx2", "-mfma"],
    "avx512": ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mfma", "-mprefer-vector-width=512"],
}
PACKAGES = {
    "rt_core": "rt_core",
    "pipeline/rotation": "dustlane.rotation",
}


def extensions():
    on_x86 = platform.machine().lower() in {"x86_64", "amd64"}
    for folder, package in PACKAGES.items():
        for source in sorted(Path(folder).glob("*.pyx")):
            target = INSTRUCTION_SETS.get(source.stem.rpartition("_")[2], [])
            if on_x86 or not target:
                name = f"{package}.{source.stem}"
                yield Extension(name, [source.as_posix()], extra_compile_args=FLAGS + target)


DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
    "cpow": True,
}

setup(
    ext_modules=cythonize(
        list(extensions()), compiler_directives=DIRECTIVES, build_dir="build/cython"
    ),
    options={"build_ext": {"parallel": 2}},
)
