#!/bin/bash
# Writes the guest's kernel, initrd and two disks to a directory. Run it in the repository's root.
# Usage: make-disks.sh OUTPUT_DIRECTORY IMAGE_ARCHIVE
set -euo pipefail
out=$1
here=$(dirname "$0")
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
chmod 755 "$root"

tar -xf bin/guest.tar -C "$root"
cp "$root"/boot/vmlinuz-* "$out/kernel"
cp "$root/boot/initrd" "$out/initrd"
cp "$(hack/tool containerd)"/* "$(hack/tool runc)"/* "$here/command-server.sh" "$root/usr/local/bin"
install -D "$here/workload.sh" "$root/opt/workload.sh"
cp "$2" "$root/root/image.tar"
hack/dist.sh 1.0.0 "$root/root/dist" amd64

echo guest >"$root/etc/hostname"
echo '127.0.0.1 localhost guest' >"$root/etc/hosts"
echo 'nameserver 192.0.2.53' >"$root/etc/resolv.conf"
mkdir "$root/record" "$root/etc/containerd"
cat >"$root/etc/containerd/config.toml" <<END
version = 3
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.cri.v1.images", "io.containerd.cri.v1.runtime"]
[debug]
level = "warn"
END

units=$root/etc/systemd/system
install -m 644 "$(go list -m -f '{{.Dir}}' github.com/containerd/containerd/v2)/containerd.service" "$units"
# The record has a disk of its own, since a sync of the root disk would save the files whose loss is under test.
cat >"$units/command-server.service" <<END
[Unit]
Before=containerd.service
[Service]
ExecStartPre=/bin/busybox mount -t ext4 -o sync /dev/vdb /record
ExecStart=/usr/local/bin/command-server.sh
[Install]
WantedBy=multi-user.target
END
tr -d - </proc/sys/kernel/random/uuid >"$root/etc/machine-id"
chroot "$root" systemctl --quiet enable containerd command-server

# Under emulation each of these slows every boot, and none affects containers.
rm -rf "$root/var/log/journal" "$root"/usr/lib/systemd/system-generators/*
for unit in {getty-static,e2scrub_reap,kmod-static-nodes,modprobe@}.service {getty,timers}.target \
	systemd-{logind,udev-trigger,journal-flush,random-seed,modules-load,remount-fs,sysusers,pstore,user-sessions}.service \
	systemd-{update-utmp,update-utmp-runlevel,tmpfiles-setup-dev}.service {dev-hugepages,sys-kernel-{config,debug,tracing},sys-fs-fuse-connections}.mount; do
	ln -sf /dev/null "$units/$unit"
done

mke2fs -q -t ext4 -E lazy_itable_init=0 -d "$root" "$out/root.img" 2G
mke2fs -q -t ext4 -E lazy_itable_init=0 "$out/record.img" 64M
