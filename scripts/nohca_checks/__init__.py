# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The project's own checks: linters, KUnit, and the suite that adds them up. They run in the lab's root."""
