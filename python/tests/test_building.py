import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from conftest import REPOSITORY

BUILD = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", ".", REPOSITORY]


@pytest.mark.skipif(os.getenv("CI") != "true", reason="a first build compiles everything anew; set CI=true")
def test_a_wheel_holds_the_module_and_the_command():
    subprocess.run(BUILD, check=True)
    (wheel,) = Path().glob("sluice_llm-*-py3-none-*.whl")
    assert not wheel.name.endswith("any.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert "sluice/py.typed" in archive.namelist()
        assert archive.getinfo("sluice/bin/sluice").external_attr >> 16 & 0o111
        archive.extractall("site")
    Path("site/sluice/bin/sluice").chmod(0o700)
    version = subprocess.check_output(
        [sys.executable, "-m", "sluice", "version"], env={"PYTHONPATH": "site"}, text=True
    )
    assert version.startswith(f"sluice v{wheel.name.split('-')[1]} ")


def test_without_go_the_build_says_what_is_missing():
    environment = {"PATH": "", "SETUPTOOLS_SCM_PRETEND_VERSION": "1.0"}
    build = subprocess.run(BUILD, env=environment, capture_output=True, text=True, check=False)
    assert build.returncode != 0
    assert "no 'go' command" in build.stdout + build.stderr
    assert "Traceback" not in build.stdout + build.stderr
