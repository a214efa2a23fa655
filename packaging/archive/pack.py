# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Packs a tree as the archive and as the wheel. The same files give the same bytes.

usage: pack.py TREE MACHINE OUTPUT-DIRECTORY
"""

import base64
import gzip
import hashlib
import io
import re
import sys
import tarfile
import zipfile
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[2]
VERSION = re.findall(r"project\(nohca VERSION ([\d.]+)", (SOURCES / "CMakeLists.txt").read_text())[0]
# The earliest that a zip file can state.
DATE, SECONDS = (1980, 1, 1, 0, 0, 0), 315532800

Files = dict[str, bytes]


def mode_of(content: bytes) -> int:
    return 0o755 if content.startswith((b"\x7fELF", b"#!")) else 0o644


def write_archive(files: Files, machine: str, output: Path) -> None:
    top = f"nohca-{VERSION}-{machine}"
    with (gzip.GzipFile(output / f"{top}.tar.gz", "wb", mtime=0) as packed,
          tarfile.open(fileobj=packed, mode="w", format=tarfile.USTAR_FORMAT) as archive):
        for name, content in files.items():
            member = tarfile.TarInfo(f"{top}/{name}")
            member.size, member.mode, member.mtime = len(content), mode_of(content), SECONDS
            archive.addfile(member, io.BytesIO(content))


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def write_wheel(files: Files, machine: str, output: Path) -> None:
    """pip lays the archive's tree out below the environment's prefix, so `nohca` is the program itself."""
    tag = f"py3-none-manylinux_2_35_{machine}"
    data, info = f"nohca-{VERSION}.data", f"nohca-{VERSION}.dist-info"
    members = {f"{data}/{re.sub('^data/bin/', 'scripts/', f'data/{name}')}": content for name, content in files.items()}
    members["pytest_nohca.py"] = (SOURCES / "packaging/python/pytest_nohca.py").read_bytes()
    members[f"{info}/entry_points.txt"] = b"[pytest11]\nnohca = pytest_nohca\n"
    members[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: nohca\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    members[f"{info}/METADATA"] = (
        f"Metadata-Version: 2.1\nName: nohca\nVersion: {VERSION}\nSummary: RDMA for people who have no RDMA card\n"
        "License: GPL-2.0 OR BSD-2-Clause\nClassifier: Framework :: Pytest\nRequires-Python: >=3.10\n"
    ).encode()
    record = "".join(record_line(name, content) for name, content in members.items())
    members[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    with zipfile.ZipFile(output / f"nohca-{VERSION}-{tag}.whl", "w") as wheel:
        for name, content in members.items():
            member = zipfile.ZipInfo(name, DATE)
            member.external_attr = (0o100000 | mode_of(content)) << 16
            wheel.writestr(member, content, zipfile.ZIP_DEFLATED)


def main(tree: Path, machine: str, output: Path) -> None:
    files = {str(path.relative_to(tree)): path.read_bytes() for path in sorted(tree.rglob("*")) if path.is_file()}
    output.mkdir(parents=True, exist_ok=True)
    write_archive(files, machine, output)
    write_wheel(files, machine, output)


main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
