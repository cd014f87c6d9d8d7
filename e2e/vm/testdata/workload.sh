#!/bin/sh
# The program of each container in the guest. It serves its name on port 8080, reads commands from a pipe, and appends its
# events to its record.
# Usage: workload.sh NAME
#
# DRAIN is how many seconds it takes to stop, and STOP_CODE its exit code then.
# NEEDS is a URL that it requests just before it exits.
read -r boot </proc/sys/kernel/random/boot_id

record_event() {
	read -r uptime _ </proc/uptime
	echo "$boot $uptime $*" >>/record/events
}

exit_with() {
	record_event end "$1"
	exit "$1"
}

handle_signal() {
	record_event signal "$1"
	sleep "${DRAIN:-0}"
	[ -z "$NEEDS" ] || record_event answer "$(wget -qO- "$NEEDS")"
	exit_with "${STOP_CODE:-0}"
}

trap 'handle_signal TERM' TERM
trap 'handle_signal QUIT' QUIT
exec 3<>/record/commands
mkdir -p /dev/shm/www
echo "$1" >/dev/shm/www/index.html
httpd -p 8080 -h /dev/shm/www
record_event start "$(ip -4 -o address show scope global | sed 's|.* inet ||; s|/.*||')"

# A crash loop lasts for one boot.
[ ! -e "/record/loop-$boot" ] || exit_with 1
while read -r command code <&3; do
	case $command in
	exit) exit_with "$code" ;;
	hog) exec tail /dev/zero ;;
	esac
done
