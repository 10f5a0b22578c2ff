import platform
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

from tests.support import ROOT


@pytest.fixture(scope="session")
def wheel():
    """From `make wheels`."""
    (file,) = ROOT.glob(f"dist/*-py3-none-*manylinux*_{platform.machine()}.whl")
    assert "armnn_ep/py.typed" in zipfile.ZipFile(file).namelist()
    return file


@pytest.fixture(scope="session")
def shipped(wheel):
    """A conda environment, made as the docs say and then moved. Any user may read it."""
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        create = ["micromamba", "create", "-qy", "--override-channels", "-c", "conda-forge"]
        subprocess.run([*create, "-p", folder / "env", "python=3.12", "pip"], check=True)
        subprocess.run([folder / "env/bin/python", "-m", "pip", "install", "-q", wheel], check=True)
        yield shutil.move(folder / "env", folder / "my program ü")


@pytest.fixture(scope="session")
def venv(wheel, tmp_path_factory):
    subprocess.run(
        [sys.executable, "-m", "venv", folder := tmp_path_factory.mktemp("v")], check=True
    )
    subprocess.run([folder / "bin/pip", "install", "-q", wheel], check=True)
    return folder
