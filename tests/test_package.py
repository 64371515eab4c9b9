import os
import shutil
import subprocess
import sys

import pytest
from samples import ROOT, records

UV = ROOT / ".uv/bin/uv"
SOURCE = ("tokenmill", "io", "transforms", "beam_jobs", "trainer")
RUN = """
import sys, tokenmill
tokenmill.preprocess(sys.argv[1], tokenizer=sys.argv[2], output="data", valid_fraction=0, min_coverage=0)
print(*(module.__file__ for name, module in sys.modules.items() if name.startswith("tokenmill")))
"""


@pytest.mark.skipif(not UV.exists(), reason="uv builds the wheel, and `make setup` installs uv")
def test_the_wheel_runs_the_job_outside_the_checkout(tmp_path, vocab):
    source, installed = tmp_path / "source", tmp_path / "installed"
    for folder in SOURCE:
        shutil.copytree(ROOT / folder, source / folder)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    install = [UV, "pip", "install", "--python", sys.executable, "--no-deps", "--target", installed]
    subprocess.run([*install, source], check=True, cwd=tmp_path)
    done = subprocess.run(
        [sys.executable, "-c", RUN, ROOT / "examples/tickets.csv", vocab],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(installed)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert all(path.startswith(str(installed)) for path in done.stdout.split())
    assert len(records(tmp_path / "data")) == 120
