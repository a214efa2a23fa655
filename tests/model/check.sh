#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Searches every state of a spin model: check.sh MODEL [-DNAME=VALUE...]
set -eu
model=$1
shift
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp "$(dirname "$0")"/*.pml "$scratch"
cd "$scratch"
spin "$@" -a "$model.pml"
cc -w -DSAFETY -o pan pan.c
./pan -w20
