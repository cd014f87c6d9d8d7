#!/bin/sh
# Runs restartd with the service's settings and none of the caller's.
# Usage: with-settings COMMAND [ARGUMENT]...
set -eu

# Settings are exported below, since as arguments of env a webhook's URL would show in the process list.
[ "${1:-}" = --in-empty-environment ] || exec env -i "$0" --in-empty-environment "$@"
shift

# The file is systemd's, not a shell script: sourcing it would trip over a space or the & in a URL.
settings=/etc/restartd/restartd.env
if [ -e "$settings" ]; then
	assignments=$(sed -nE -e 's/[[:space:]]+$//' \
		-e 's/^[[:space:]]*([A-Za-z_][A-Za-z0-9_]*)[[:space:]]*=[[:space:]]*/\1=/' -e T \
		-e "s/^([^=]*)=([\"'])(.*)\\2\$/\\1=\\3/" -e p "$settings")
	while IFS= read -r assignment; do
		[ -z "$assignment" ] || export "${assignment?}"
	done <<-END
		$assignments
	END
fi

exec /usr/bin/restartd "$@"
