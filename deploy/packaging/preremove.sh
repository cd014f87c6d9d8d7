#!/bin/sh
# On removal, but not on upgrade, hands every container back to containerd.
set -eu

case $1 in
remove | 0) ;; # dpkg | rpm
*) exit 0 ;;
esac

if [ -d /run/systemd/system ]; then
	systemctl stop restartd.service restartd-shutdown.service
fi
if command -v systemctl >/dev/null; then
	systemctl disable restartd.service
fi

# A failure must not block the removal: containerd may be gone for good, or a pod may have taken over.
# The empty namespace means all, since the daemon may not always have been limited to one.
if ! /usr/lib/restartd/with-settings release --namespace=; then
	cat >&2 <<-END
		restartd: WARNING: containers were not handed back, and nothing restarts them unless another restartd runs.
		restartd: once containerd is up, run 'restartd release' from any copy, or follow docs/rescue.md in restartd's source.
	END
fi
