#!/bin/bash
# Prepares a test node for Kubernetes. Runs at each boot.
set -euo pipefail

# kubelet writes these sysctls, which are not namespaced, so mount copies over them.
for name in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_maxkeys,keys/root_maxbytes}; do
	copy=$(mktemp -p /run)
	cat "/proc/sys/$name" >"$copy"
	mount --bind "$copy" "/proc/sys/$name"
done

ip link add node0 type bridge
ip address add 192.0.2.1/24 dev node0
ip link set node0 up
ip route add default dev node0

[[ ! -d /var/lib/cluster ]] || exit 0
mkdir -p /var/lib/cluster/{cni,manifests}
cd /var/lib/cluster

cat >cni/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "bridge", "bridge": "pods0", "isGateway": true,
   "ipam": {"type": "host-local", "subnet": "10.88.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END

openssl genrsa -out service-account.key 2048
token=$(openssl rand -hex 16)
echo "$token,admin,admin,system:masters" >tokens.csv
cat >kubeconfig <<END
{apiVersion: v1, kind: Config, current-context: test,
 contexts: [{name: test, context: {cluster: test, user: admin}}],
 clusters: [{name: test, cluster: {server: "https://127.0.0.1:6443", certificate-authority: $PWD/certs/apiserver.crt}}],
 users: [{name: admin, user: {token: "$token"}}]}
END
install -D kubeconfig "$HOME/.kube/config"

# Unauthenticated, which is safe only in a private network namespace.
cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
failSwapOn: false
oomScoreAdj: 0
resolvConf: ""
staticPodPath: $PWD/manifests
volumePluginDir: $PWD/volume-plugins
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 10Mi}
END
