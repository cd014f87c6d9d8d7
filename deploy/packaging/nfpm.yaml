# hack/dist.sh sets the variables.
name: restartd
arch: ${ARCH}
version: ${VERSION}
section: admin
maintainer: The restartd project
description: |
  Docker's restart behaviour for containers on containerd
  restartd restarts nerdctl and ctr containers by their restart policy,
  with exponential backoff, and explains every decision.
# No dependency on containerd, which often comes from a tarball or with k3s.
umask: 0o022
contents:
  - src: ${STAGING}/restartd
    dst: /usr/bin/restartd
    expand: true
    file_info: {mode: 0o755}
  - src: deploy/systemd/restartd.service
    dst: /usr/lib/systemd/system/restartd.service
    file_info: {mode: 0o644}
  - src: deploy/systemd/restartd-shutdown.service
    dst: /usr/lib/systemd/system/restartd-shutdown.service
    file_info: {mode: 0o644}
  - dst: /etc/restartd
    type: dir
  - src: deploy/systemd/restartd.env
    dst: /etc/restartd/restartd.env
    type: config|noreplace
    file_info: {mode: 0o600} # may come to hold a webhook's URL
  - dst: /usr/lib/restartd
    type: dir
  - src: deploy/packaging/with-settings.sh
    dst: /usr/lib/restartd/with-settings
    file_info: {mode: 0o755}
  - src: ${STAGING}/completion.bash
    dst: /usr/share/bash-completion/completions/restartd
    expand: true
    file_info: {mode: 0o644}
  - src: ${STAGING}/completion.fish
    dst: /usr/share/fish/vendor_completions.d/restartd.fish
    expand: true
    file_info: {mode: 0o644}
  - src: ${STAGING}/completion.zsh
    dst: /usr/share/zsh/vendor-completions/_restartd
    packager: deb
    expand: true
    file_info: {mode: 0o644}
  - src: ${STAGING}/completion.zsh
    dst: /usr/share/zsh/site-functions/_restartd
    packager: rpm
    expand: true
    file_info: {mode: 0o644}
scripts:
  preinstall: deploy/packaging/preinstall.sh
  postinstall: deploy/packaging/postinstall.sh
  preremove: deploy/packaging/preremove.sh
  postremove: deploy/packaging/postremove.sh
