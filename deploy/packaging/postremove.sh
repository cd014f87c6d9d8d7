#!/bin/sh
# Makes systemd forget the units that were removed.
set -eu

if [ -d /run/systemd/system ]; then
	systemctl daemon-reload
fi
