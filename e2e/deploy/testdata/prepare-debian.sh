#!/bin/bash
# Copies a Debian root file system and installs the test node's containerd in it as a service.
# Usage: prepare-debian.sh PRISTINE ROOT
set -euo pipefail
root=$2

cp -a "$1" "$root"
for program in containerd containerd-shim-runc-v2 ctr nerdctl runc; do
	cp "$(command -v $program)" "$root/usr/local/bin"
done
cp -r /etc/containerd "$root/etc"

units=$root/etc/systemd/system
cat >"$units/containerd.service" <<END
[Service]
Type=notify
ExecStart=/usr/local/bin/containerd
Delegate=yes
KillMode=process
[Install]
WantedBy=multi-user.target
END
chroot "$root" systemctl --quiet enable containerd
# These units would access the host's kernel or a console.
for unit in systemd-{sysctl,binfmt,modules-load,random-seed,pstore}.service console-getty.service getty.target \
	proc-sys-fs-binfmt_misc.automount sys-kernel-{config,debug,tracing}.mount sys-fs-fuse-connections.mount dev-hugepages.mount; do
	ln -sf /dev/null "$units/$unit"
done
