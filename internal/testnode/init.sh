# PID 1 of a node. Arguments: the node's directory, its hostname, the directory of the CNI plugins, and the controllers of
# each cgroup hierarchy to mount (empty for the unified one).
set -eu
dir=$1 name=$2 cni_plugins=$3
shift 3

mount -t proc proc /proc
mount -t sysfs sysfs /sys
if [[ $# == 1 && -z $1 ]]; then
	mount -t cgroup2 cgroup2 /sys/fs/cgroup
else
	mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
	for controllers in "$@"; do
		case $controllers in
		'') mount -m -t cgroup2 cgroup2 /sys/fs/cgroup/unified ;;
		name=*) mount -m -t cgroup -o "none,$controllers" cgroup "/sys/fs/cgroup/${controllers#name=}" ;;
		*) mount -m -t cgroup -o "$controllers" cgroup "/sys/fs/cgroup/$controllers" ;;
		esac
	done
fi

mount -t tmpfs -o mode=755 tmpfs /run
mount -t tmpfs tmpfs /dev/shm
mount --bind -o ro "$cni_plugins" /usr/lib/cni
[[ -d $dir/disk ]] && first_boot=false || first_boot=true
mkdir -p "$dir"/disk/{etc,opt}{,.work} "$dir"/disk/var/{lib,log,tmp}
for path in /etc /opt; do
	mount -t overlay -o "lowerdir=$path,upperdir=$dir/disk$path,workdir=$dir/disk$path.work" overlay $path
done
for path in /var/lib /var/log /var/tmp; do
	mount --bind "$dir/disk$path" $path
done
if [[ -e $dir/var-lib.ext4 ]]; then
	mount -o loop "$dir/var-lib.ext4" /var/lib
fi
if $first_boot; then
	chmod 1777 /var/tmp
	rm -rf /etc/{cni,containerd,nerdctl,hosts,resolv.conf}
	echo "127.0.0.1 localhost $name" >/etc/hosts
	echo "nameserver 192.0.2.53" >/etc/resolv.conf
fi

cat /proc/sys/kernel/random/uuid >/run/boot_id
mount --bind /run/boot_id /proc/sys/kernel/random/boot_id
mount --make-rshared /
echo "$name" >/proc/sys/kernel/hostname
ip link set lo up

echo ready
# bash reaps orphans while it blocks here. stdin closes when the process that booted the node exits.
read -r
