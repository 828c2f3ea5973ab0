"""Each page's commands and Python snippets run, in order, in a copy of the checkout's examples."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.kills import write_small_galaxy
from docs import make_api
from dustlane.dust.config import DustConfig
from dustlane.rotation.config import RotationConfig

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
STORED = ROOT / "tests" / "data" / "format_1"
# The runs that a page takes for granted.
GIVEN = {
    "report.md": {"a": "dust_disc", "b": "rotation"},
    "run-folder.md": {"demo": "dust_disc"},
}

# Fits are cut short. test_slurm.py submits real jobs, and test_install.py installs.
SHELL = """
set -e
dustlane() {
    case $1 in
        fit | demo) command dustlane "$@" --workers 1 --set sampler.max_steps=120 || test $? = 3 ;;
        submit) command dustlane "$@" --dry-run ;;
        *) command dustlane "$@" ;;
    esac
}
mpiexec() { command mpiexec -n 2 "${@:3}" --set sampler.max_steps=120 || test $? = 3; }
sbatch() { while [[ $1 == -* ]]; do shift; done; bash -n "$1"; }
make() { command make --dry-run --directory "$CHECKOUT" "$@"; }
module() { :; }
pip() { :; }
srun() { :; }
"""


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    for folder in ("configs", "slurm"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for name, model in GIVEN.get(page.name, {}).items():
        shutil.copytree(STORED / model, tmp_path / "runs" / name)
    if page.name == "cluster.md":
        write_small_galaxy(tmp_path)
        write_small_galaxy(tmp_path / "sample")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("CHECKOUT", str(ROOT))
    for language, code in blocks(page):
        command = ["bash", "-c", SHELL + code] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, code + done.stderr


def test_the_reference_is_that_of_the_docstrings():
    assert make_api.PAGE.read_text() == make_api.page(), "run python -m docs.make_api"


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(), re.MULTILINE)
    return {"", *(re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        assert target.suffix != ".md" or anchor in anchors(target)


@pytest.mark.parametrize("config", [DustConfig, RotationConfig])
def test_every_config_key_is_documented(config):
    text = "\n".join(page.read_text() for page in PAGES)
    sections = [field.annotation for field in config.model_fields.values()]
    keys = {key for part in (config, *sections) for key in getattr(part, "model_fields", ())}
    assert [key for key in keys if not re.search(rf"[`.]{key}`", text)] == []
