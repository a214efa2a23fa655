# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The commands that the manual shows."""

import re

from nohca_lab.cache import CHECKOUT


def shown(heading, page="install.md"):
    """The shell blocks of one section."""
    text = (CHECKOUT / "Documentation" / page).read_text()
    section = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"^```sh\n(.*?)^```$", section, re.MULTILINE | re.DOTALL)
