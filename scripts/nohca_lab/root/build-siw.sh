#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Builds siw.ko in the current directory, against the kernel headers in $1, from the source archive $2.
set -eu

tar -xf "$2" --strip-components=5 --wildcards '*/drivers/infiniband/sw/siw/*'
env -u MAKEFLAGS make -C "$1" M="$PWD" CONFIG_RDMA_SIW=m -j"$(nproc)" modules
