# shellcheck shell=bash
# Completion for cpcctl. Commands and options come from its help, and names of events and metrics from the daemon.

# Completes the words that a sed script picks from a command's help.
_cpcctl_from_help() {
	mapfile -t COMPREPLY < <(compgen -W "$("${@:2}" --help 2>/dev/null | sed -nE "$1")" -- "$cur")
}

# Completes the last name of a list such as {cycles,instr. The arguments are a command that prints the names.
_cpcctl_names() {
	local last=${cur##*[,\{\'\"]} name names=()
	[[ $replaced == *"$last" ]] || return
	while IFS= read -r name; do
		[[ ${name,,} != "${last,,}"* ]] || names+=("$name")
	done < <("$@" 2>/dev/null)
	# The shell cuts the word back to what all answers share, so these keep the letter case that was typed.
	for name in "${names[@]}"; do
		((${#names[@]} == 1)) || name=$last${name:${#last}}
		COMPREPLY+=("${replaced%"$last"}$name")
	done
}

_cpcctl_metrics() {
	"$@" list --names --metrics
	"$@" list --topics --metrics
}

_cpcctl_cgroups() {
	local root last=${cur##*,}
	root=$(findmnt --noheadings --first-only --types cgroup2 --output TARGET) || return
	mapfile -t COMPREPLY < <(cd "$root" && compgen -d -P "${replaced%"$last"}" -S / -- "$last")
	compopt -o nospace
}

_cpcctl() {
	# shellcheck disable=SC2034
	local cur prev words cword split
	# What the shell replaces: the end of the word, from its last quote, colon or equals sign.
	local replaced=$2
	_init_completion -s -n : || return
	local cpcctl=("${words[0]}") command='' i
	for ((i = 1; i < cword; i++)); do
		if [[ ! $command ]]; then
			case ${words[i]} in
			--socket) cpcctl+=("${words[@]:i:2}") && ((i++)) ;;
			-*) cpcctl+=("${words[i]}") ;;
			*) command=${words[i]} ;;
			esac
		elif [[ ${words[i]} == -- ]]; then
			# COMP_WORDS is split at more characters than words is.
			while [[ ${COMP_WORDS[i]} != -- ]]; do
				((i++))
			done
			_command_offset $((i + 1))
			return
		fi
	done

	case $command:$prev in
	*:--socket | *:--config | *:-o | *:--output | *:--save) _filedir ;;
	*:--event-tables | *:--into) _filedir -d ;;
	*:-e | *:--event) _cpcctl_names "${cpcctl[@]}" list --names --events ;;
	*:-M | *:--metrics) _cpcctl_names _cpcctl_metrics "${cpcctl[@]}" ;;
	tables:tables) mapfile -t COMPREPLY < <(compgen -W install -- "$cur") ;;
	tables:install) _filedir ;;
	*:-p | *:--pid) _pids ;;
	*:-G | *:--cgroup) _cpcctl_cgroups ;;
	*)
		if [[ $cur == -* ]]; then
			_cpcctl_from_help 's/^ +(-., )?(--[a-z-]+).*/\2/p' "${words[0]}" ${command:+"$command"}
		elif [[ ! $command ]]; then
			_cpcctl_from_help '/^Commands:/,/^$/s/^  ([a-z]+) .*/\1/p' "${words[0]}"
		elif [[ $command == list || $command == encode ]]; then
			_cpcctl_names "${cpcctl[@]}" list --names --events
		fi
		;;
	esac
}

complete -F _cpcctl cpcctl
