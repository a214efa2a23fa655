# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Programs from conda-forge, unpacked."""

import hashlib
import io
import json
import re
import subprocess
import urllib.request
import zipfile

from nohca_lab import cache

CHANNEL = "https://conda.anaconda.org/conda-forge/linux-64"
PLACE = b"/mnt/conda"
DIGESTS = {
    "actionlint-1.7.12-h8bc977c_0": "1fff5ee0d83045ef90104ca83f52b4c44feb4ab2036fc7903fe9733f50721209",
    "libnl-3.11.0-hb9d3cd8_0": "ba7c5d294e3d80f08ac5a39564217702d1a752e352e486210faff794ac5001b4",
    "rdma-core-28.9-h59595ed_1": "832f9393ab3144ce6468c6f150db9d398fad4451e96a8879afb3059f0c9902f6",
    "rdma-core-53.0-he02047a_0": "177c7cb2888631d129520b9eea56d3b9e4a1256fcbb562ac0e3253d0399310b9",
    "rdma-core-56.0-h5888daf_0": "24cc8c5e8a88a81931c73b8255a4af038a0a72cd1575ec5e507def2ea3f238bb",
    "rdma-core-57.0-h5888daf_0": "fbb4599ba969c49d2280c84af196c514c49a3ad1529c693f4b6ac6c705998ec8",
    "rdma-core-59.0-hecca717_0": "ce0e671ce8b6151b135eb6b5aea9caed4d4032a416f73a04a3fb29048fd772c3",
    "rdma-core-61.0-h192683f_0": "8e0b7962cf8bec9a016cd91a6c6dc1f9ebc8e7e316b1d572f7b9047d0de54717",
    "rdma-core-63.1-h192683f_0": "93e53eeaf6e7b8d2c349cd52005720aaceb47e7ead0a741290567b2907e3a42d",
    "rdma-core-64.0-h192683f_0": "045de351e6f816f774cc6d04f935a527ffe7e0a46d71b9c058f147a2b70b740e",
    "rdma-core-65.0-h7b4f2e6_0": "2da73957fc57eb46efc0d42bb8d73fa3bf36ea98c02a31ce17de06a40d2a1884",
}
# Of rdma-core. They have the private ABIs 34, 34, 57, 59, 59, 59, 64 and 65.
RELEASES = [53, 56, 57, 59, 61, 63, 64, 65]


def _relocate(file, placeholder):
    """As conda does: each string keeps its length."""
    def replace(match):
        return match[0].replace(placeholder, PLACE).ljust(len(match[0]), b"\0")

    file.write_bytes(re.sub(re.escape(placeholder) + b"[^\0]*", replace, file.read_bytes()))


def prefix(*beginnings):
    """A directory with the packages whose names begin so."""
    names = [name for name in DIGESTS if name.startswith(beginnings)]

    def unpack(path):
        for name in names:
            with urllib.request.urlopen(f"{CHANNEL}/{name}.conda") as answer:
                package = answer.read()
            assert hashlib.sha256(package).hexdigest() == DIGESTS[name]
            for part in ("pkg", "info"):
                files = zipfile.ZipFile(io.BytesIO(package)).read(f"{part}-{name}.tar.zst")
                subprocess.run(["tar", "--zstd", "--no-same-owner", "-xC", path], input=files, check=True)
            for entry in json.loads((path / "info/paths.json").read_text())["paths"]:
                if entry.get("file_mode") == "binary" and "prefix_placeholder" in entry:
                    _relocate(path / entry["_path"], entry["prefix_placeholder"].encode())

    return cache.entry("conda", [PLACE.decode(), *names], unpack)


def rdma_core(release):
    return prefix(f"rdma-core-{release}.", "libnl-")
