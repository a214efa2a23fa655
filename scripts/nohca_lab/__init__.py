# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The lab: a Debian root, kernels, and QEMU guests with RDMA between them."""
