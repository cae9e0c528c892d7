# shellcheck shell=bash disable=SC2034
# The Debian and Ubuntu packages that the project uses, their installer, and the build. For other scripts to source.

build_packages=(meson ninja-build gcc libc6-dev pkg-config protobuf-c-compiler libprotobuf-c-dev libevent-dev
	libinih-dev libjansson-dev libsystemd-dev libssl-dev zlib1g-dev)
optional_build_packages=(libpfm4-dev libbpf-dev clang scdoc)
test_packages=(libcriterion-dev protobuf-compiler python3-protobuf python3-pytest)
optional_test_packages=(g++ libfuse3-dev fuse3 msr-tools zsh bash-completion man-db openssl linux-perf cmark-gfm libpapi-dev papi-tools stress-ng jq)
# Installing these may start a service, so only `tests/run --slow` does it.
optional_slow_test_packages=(prometheus systemd)
emulator_packages=(dpkg-dev libglib2.0-dev libpixman-1-dev libfdt-dev libcap-ng-dev libattr1-dev seabios
	qemu-system-data)
fuzz_packages=(clang libclang-rt-dev)
lint_packages=(git clang-format clang-tidy shellcheck flake8 mypy)

say() {
	printf '%s: %s\n' "${0##*/}" "$*" >&2
}

have_command() {
	PATH=$PATH:/usr/sbin:/sbin command -v "$1" >/dev/null
}

# The distribution's Python modules belong to the distribution's Python, whatever comes first in PATH.
system_python() {
	PATH=/usr/bin:$PATH python3 "$@"
}

# Looks for what a package provides, so that the answer holds on any distribution.
have_package() {
	case $1 in
	meson | gcc | g++ | pkg-config | clang | clang-format | clang-tidy | scdoc | shellcheck | flake8 | mypy | git | zsh | cmark-gfm | stress-ng | jq | openssl | prometheus) have_command "$1" ;;
	ninja-build) have_command ninja ;;
	protobuf-c-compiler) have_command protoc-c ;;
	protobuf-compiler) have_command protoc ;;
	man-db) have_command man ;;
	systemd) have_command systemd-analyze ;;
	bash-completion) [[ -e /usr/share/bash-completion/bash_completion ]] ;;
	papi-tools) have_command papi_command_line ;;
	libpapi-dev) cc -E - <<<'#include <papi.h>' ;;
	linux-perf) perf --version ;;
	libssl-dev) pkg-config --exists openssl ;;
	zlib1g-dev) pkg-config --exists zlib ;;
	fuse3) have_command fusermount3 ;;
	msr-tools) have_command rdmsr ;;
	libc6-dev) cc -E - <<<'#include <stdio.h>' ;;
	libpfm4-dev) cc -E - <<<'#include <perfmon/pfmlib.h>' ;;
	libprotobuf-c-dev | libevent-dev | libsystemd-dev | libbpf-dev) pkg-config --exists "${1%-dev}" ;;
	libinih-dev | libjansson-dev | libcriterion-dev | libfuse3-dev) pkg-config --exists "${1:3:-4}" ;;
	libclang-rt-dev) compgen -G "$(clang -print-resource-dir)/lib/*/libclang_rt.fuzzer*" ;;
	python3-protobuf) system_python -c 'import google.protobuf' ;;
	python3-pytest) system_python -c 'import pytest' ;;
	*) [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$1") == installed ]] ;;
	esac >/dev/null 2>&1
}

missing_packages() {
	local package
	for package; do
		have_package "$package" || echo "$package"
	done
}

# Succeeds if sudo exists, and either needs no password or has a terminal on which to ask for one.
can_sudo() {
	have_command sudo && { (: </dev/tty) 2>/dev/null || sudo -n true 2>/dev/null; }
}

install_packages() {
	local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120) package
	[[ -z ${CPCD_NO_INSTALL:-} ]] && have_command apt-get || return 0
	if ((EUID == 0)); then
		say "installing $*"
	else
		have_command sudo || return 0
		say "using sudo to install $* (CPCD_NO_INSTALL=1 forbids this)"
		can_sudo && sudo true || return 0
		apt=(sudo "${apt[@]}")
	fi
	"${apt[@]}" update || true
	if ! "${apt[@]}" install --no-install-recommends "$@" && (($# > 1)); then
		# One name that this release lacks must not hold up the others.
		for package; do
			"${apt[@]}" install --no-install-recommends "$package" || true
		done
	fi
} >&2 </dev/null

# ensure_packages required|optional PACKAGE...: installs what is missing. Fails if a required one stays missing.
ensure_packages() {
	local need=$1 missing
	shift
	mapfile -t missing < <(missing_packages "$@")
	((${#missing[@]})) || return 0
	install_packages "${missing[@]}"
	mapfile -t missing < <(missing_packages "${missing[@]}")
	((${#missing[@]})) || return 0
	if [[ $need == optional ]]; then
		say "going on without these optional packages: ${missing[*]}"
	else
		say "these packages, as Debian names them, are missing: ${missing[*]}"
		say "install them, then run this again"
		return 1
	fi
}

# Shows a command's output only if it fails, and without ninja's progress.
quietly() {
	local output
	output=$("$@" 2>&1) || {
		grep -v '^\[[0-9]*/[0-9]*\] ' <<<"$output" >&2
		return 1
	}
}

# configure_build SOURCE BUILD [OPTION...]: an old build is configured anew, so that it finds packages installed since.
configure_build() {
	local again=()
	[[ ! -e $2/build.ninja ]] || again=(--reconfigure)
	quietly meson setup "${again[@]}" "${@:3}" "$2" "$1"
}
