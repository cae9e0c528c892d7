#compdef cpcctl
# Commands and options come from cpcctl's help, and names of events and metrics from the daemon.

local -a cpcctl=(${(Q)words[1]}) found
local command i

for ((i = 2; i < CURRENT; i++)); do
	if [[ -z $command ]]; then
		case $words[i] in
		--socket) cpcctl+=(${(Q)words[i,i+1]}) && ((i++)) ;;
		-*) cpcctl+=(${(Q)words[i]}) ;;
		*) command=$words[i] ;;
		esac
	elif [[ $words[i] == -- ]]; then
		shift $i words
		((CURRENT -= i))
		_normal
		return
	fi
done

# Completes the last name of a list such as {cycles,instr. The arguments are "events", or "metrics --topics".
_cpcctl_names() {
	local expl
	compset -P '*[,{]'
	_wanted $1 expl $1 compadd -M 'm:{a-zA-Z}={A-Za-z}' -- ${(f)"$($cpcctl list --names --$1 2>/dev/null; [[ -z $2 ]] || $cpcctl list $2 --$1 2>/dev/null)"}
}

local option=$words[CURRENT-1]
[[ $PREFIX != --*=* ]] || { option=${PREFIX%%=*} && compset -P 1 '*=' }

case $option in
--socket | --config | -o | --output | --save) _files ;;
--event-tables | --into) _files -/ ;;
-e | --event) _cpcctl_names events ;;
-M | --metrics) _cpcctl_names metrics --topics ;;
tables) compadd install ;;
install) _files ;;
-p | --pid) _pids ;;
-G | --cgroup)
	compset -P '*,'
	_files -/ -W "$(findmnt --noheadings --first-only --types cgroup2 --output TARGET)"
	;;
*)
	if [[ $PREFIX == -* ]]; then
		found=(${(f)"$($cpcctl[1] $command --help 2>/dev/null | sed -nE 's/^ +(-., )?(--[a-z-]+)( [A-Z]+)? +/\2:/p')"})
		_describe option found
	elif [[ -z $command ]]; then
		found=(${(f)"$($cpcctl[1] --help | sed -nE '/^Commands:/,/^$/s/^  ([a-z]+) +/\1:/p')"})
		_describe command found
	elif [[ $command == (list|encode) ]]; then
		_cpcctl_names events
	fi
	;;
esac
