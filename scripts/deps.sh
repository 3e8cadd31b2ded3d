#!/usr/bin/env bash
# Installs the servers that Volley runs as private child processes, and with
# --test also Node.js for the independent SMPP peer and Chromium, or with --bench Kannel. Does nothing when all is
# there, and leaves no system service running or enabled.
#
# With --test it prints the tests' build tags: "docker" when containers will serve.
set -euo pipefail

# Looks where internal/localstack looks: on PATH, then in the packages' own folders.
have() {
	local program=$1 dir
	command -v "$program" >/dev/null && return
	for dir in /usr/lib/postgresql/*/bin /usr/lib/rabbitmq/bin /usr/sbin /{opt/homebrew,usr/local}/opt/{postgresql@*/bin,rabbitmq/sbin}; do
		[ -x "$dir/$program" ] && return
	done
	return 1
}

apt_packages=() brew_packages=()
need() {
	have "$1" && return
	apt_packages+=("$2")
	brew_packages+=("$3")
}

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

policy=/usr/sbin/policy-rc.d
restore_policy() {
	as_root rm -f "$policy"
	if [ -e "$policy.volley" ]; then as_root mv "$policy.volley" "$policy"; fi
}

install_with_apt() {
	echo "Installing with apt: ${apt_packages[*]}" >&2
	# Debian starts a service as it installs it, unless this policy says no.
	if [ -e "$policy" ]; then as_root mv "$policy" "$policy.volley"; fi
	trap restore_policy EXIT
	printf '#!/bin/sh\nexit 101\n' | as_root tee "$policy" >/dev/null
	as_root chmod 755 "$policy"

	as_root apt-get update -qq
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${apt_packages[@]}" >/dev/null

	local package
	for package in "${apt_packages[@]}"; do
		case $package in
		postgresql | redis-server | kannel) disable "$package" ;;
		rabbitmq-server) disable rabbitmq-server epmd.socket epmd.service ;;
		esac
	done
}

disable() {
	if [ -x "/etc/init.d/$1" ]; then as_root update-rc.d "$1" disable; fi
	if command -v systemctl >/dev/null; then
		local unit
		for unit; do as_root systemctl --quiet disable "$unit" 2>/dev/null || true; done
	fi
}

need initdb postgresql postgresql@17
need redis-server redis-server redis
need rabbitmq-server rabbitmq-server rabbitmq

if [ "${1:-}" = --test ]; then
	if [ "${VOLLEY_TEST_SERVERS:-}" = docker ] || { [ ${#apt_packages[@]} -gt 0 ] && docker info >/dev/null 2>&1; }; then
		echo "Containers will serve the tests; those that need server processes are left out." >&2
		echo docker
		apt_packages=() brew_packages=()
	fi
	need npm npm node
	need chromium chromium chromium # for the console's tests
	need cc build-essential gcc # the race detector links C
elif [ "${1:-}" = --bench ] && command -v apt-get >/dev/null; then
	need bearerbox kannel kannel
fi

if [ ${#apt_packages[@]} -eq 0 ]; then
	exit 0
elif command -v apt-get >/dev/null; then
	install_with_apt >&2
elif command -v brew >/dev/null; then
	echo "Installing with Homebrew: ${brew_packages[*]}" >&2
	brew install "${brew_packages[@]}" >&2
else
	echo "Neither apt nor Homebrew is here. Install these, then run make again: ${apt_packages[*]}" >&2
	exit 1
fi
