# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Completes the commands and options of nohca and nohca-lab from their --help, and otherwise file names.
# shellcheck shell=bash

_nohca_commands() {
	sed -En '/^Subcommands:/,/^$/s/^  ([a-z][a-z-]*).*/\1/p; s/^    ([a-z][a-z-]*)  .*/\1/p' <<<"$1"
}

_nohca() {
	local path=("$1") typed=$2 help word words
	help=$("$1" --help 2>/dev/null)
	for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		[[ $word != -- ]] || return 0
		if [[ $word ]] && _nohca_commands "$help" | grep -qxF -- "$word"; then
			path+=("$word")
			help=$("${path[@]}" --help 2>/dev/null)
		fi
	done

	if [[ $typed == -* ]]; then
		words=$(sed -En 's/^  (-([^ ]| [^ ])*).*/\1/p' <<<"$help" | grep -oE -- '--[a-z][a-z-]*')
	elif [[ $3 == --* ]]; then
		# An option whose values are listed as a|b or {a,b}.
		words=$(grep -E -- "^  $3 [^ ]*[|,]" <<<"$help" | awk '{ print $2 }' | grep -oE '[a-z0-9.]+')
	else
		words=$(_nohca_commands "$help")
	fi
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$typed")
}

complete -o default -F _nohca nohca nohca-lab
