GUEST_PACKAGES := systemd-sysv udev dbus kmod procps iproute2 iptables containernetworking-plugins busybox-static \
	e2fsprogs linux-image-cloud-amd64 tiny-initramfs

.PHONY: test-vm

# VM_FLAGS can change the run, as in VM_FLAGS='-run PowerCuts -cuts 50 -seed 7'.
test-vm: node bin/guest.tar
	@hack/packages qemu-system-x86 e2fsprogs
	go test -tags vm -count=1 -timeout 0 -v ./e2e/vm $(VM_FLAGS)

bin/guest.tar:
	@hack/packages mmdebstrap
	mkdir -p bin
	. /etc/os-release && unshare --mount mmdebstrap --quiet --variant=apt --format=tar --include='$(GUEST_PACKAGES)' \
		--customize-hook='chroot "$$1" mktirfs -o /boot/initrd -m no -M no --include-modules=virtio_pci,virtio_blk $$(ls "$$1/lib/modules")' \
		"$$VERSION_CODENAME" $@.partial
	mv $@.partial $@
