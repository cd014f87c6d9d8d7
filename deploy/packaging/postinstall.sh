#!/bin/sh
# Starts the service after an install. After an upgrade, restarts it if it was
# running and the new version accepts its settings.
set -eu

case $1 in
abort-*) exit 0 ;;
esac

systemd_runs() { [ -d /run/systemd/system ]; }

start_for_the_first_time() {
	if ! systemctl enable restartd.service; then
		echo "restartd: the service is not enabled; start 'restartd run' yourself" >&2
	elif systemd_runs; then
		# As when another restartd holds the socket. systemd keeps trying, so the install is complete.
		systemctl restart restartd.service || echo "restartd: the service has not started yet; see 'journalctl -u restartd'" >&2
	fi
}

replace_old_daemon() {
	status=0
	complaint=$(/usr/lib/restartd/with-settings run --dry-run 2>&1 >/dev/null) || status=$?
	# 2 is a bad setting. 1 is containerd being away, which the daemon waits out.
	if [ "$status" -eq 2 ]; then
		cat >&2 <<-END
			$complaint
			restartd: the new version refuses /etc/restartd/restartd.env, so the old daemon was left running.
			restartd: fix that file before the next reboot, then run 'systemctl restart restartd'.
		END
		exit 1
	fi
	systemctl try-restart restartd.service
}

if systemd_runs; then
	systemctl daemon-reload
fi
# dpkg names no earlier version on a first install, which may have been unpacked before a reboot.
if [ -e /run/restartd.installing ] || [ "$1${2:-}" = configure ]; then
	start_for_the_first_time
	rm -f /run/restartd.installing
elif systemd_runs; then
	replace_old_daemon
fi
