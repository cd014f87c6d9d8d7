#!/bin/bash
# Becomes systemd on a Debian root file system. Runs as PID 1 of new mount and
# PID namespaces inside a test node.
# Usage: boot-systemd.sh ROOT WORKLOADS PACKAGES
set -euo pipefail
root=$1

mount --bind "$root" "$root"
mount -m --bind "$2" "$root/workloads"
mount -m --bind -o ro "$3" "$root/packages"

# Read-only, so that systemd can change nothing of the real kernel's.
mount -t proc proc "$root/proc"
mount --bind -o ro "$root/proc/sys" "$root/proc/sys"
mount --rbind /sys "$root/sys"
mount -o remount,bind,ro "$root/sys"

mount -t tmpfs -o mode=755 tmpfs "$root/dev"
cp -a /dev/{null,zero,full,random,urandom,tty} "$root/dev"
mount -m -t devpts -o newinstance,ptmxmode=666 devpts "$root/dev/pts"
ln -s pts/ptmx "$root/dev/ptmx"

cd "$root"
pivot_root . mnt
export PATH=/usr/sbin:/usr/bin
hash -r
umount --lazy /mnt
mount --make-rshared /
exec env -i container=testnode setpriv --bounding-set -sys_boot,-sys_module,-sys_rawio,-sys_time /lib/systemd/systemd
