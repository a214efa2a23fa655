# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The build backend (PEP 517) that pyproject.toml names."""

import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


class UnsupportedOperation(Exception):
    pass


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    with tempfile.TemporaryDirectory() as output:
        subprocess.run([sys.executable, "-B", "scripts/dist", "--output", output, platform.machine()], check=True)
        (wheel,) = Path(output).glob("*.whl")
        shutil.copy(wheel, wheel_directory)
        return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise UnsupportedOperation("nohca's source is its git repository")
