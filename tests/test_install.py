"""The source distribution holds all that a build needs, and the wheel all that a user needs."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
BUILT = shutil.ignore_patterns(".*", "build", "dist", "runs", "*.egg-info", "*.so", "__pycache__")


def test_a_wheel_built_from_the_sdist_runs_the_demo_elsewhere(tmp_path):
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=BUILT)
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    shutil.rmtree(source)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        shipped = set(wheel.namelist())
    packages = {"pipeline": "dustlane", "slurm": "dustlane/slurm", "configs": "dustlane/configs"}
    for folder, package in packages.items():
        for file in (ROOT / folder).rglob("*.*"):
            if file.suffix not in {".pyc", ".so", ".pyx", ".pxi"}:
                assert f"{package}/{file.relative_to(ROOT / folder)}" in shipped

    def python(*words):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        command = [sys.executable, *words]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, text=True, capture_output=True
        )

    homes = python("-c", "import dustlane, rt_core; print(dustlane.__file__, rt_core.__file__)")
    assert homes.stdout.count(str(tmp_path / "site")) == 2
    demo = python("-m", "dustlane", "demo", "--set", "sampler.max_steps=10")
    assert demo.returncode == 3, demo.stderr
    assert (tmp_path / "runs" / "demo" / "report.html").exists()
