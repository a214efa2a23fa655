#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Finds out what a kernel's headers offer, in one run of the compiler.
#
# usage: probe-kernel.sh SOURCE HEADER COMPILER [FLAG...]
#
# Each probe in SOURCE starts with `#line 1 "NAME"`, so the compiler files its complaints under
# NAME. HEADER gets a definition of every NAME that draws none.
set -eu
source=$1 header=$2
shift 2

complaints=$("$@" -fsyntax-only "$source" 2>&1 || true)
sed -n 's/^#line 1 "\(.*\)"$/\1/p' "$source" | while read -r name; do
	case $complaints in
	*"$name:"*) echo "/* no $name */" ;;
	*) echo "#define $name 1" ;;
	esac
done >"$header"
