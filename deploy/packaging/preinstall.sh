#!/bin/sh
# Tells postinstall.sh that this is no upgrade. dpkg's own arguments to that
# script are the same for an upgrade and for an install after a removal.
set -eu

case $1 in
install | 1) : >/run/restartd.installing ;; # dpkg | rpm
esac
