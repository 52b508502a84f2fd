#!/bin/sh
# Turns a stock Debian or Ubuntu image into a Kubernetes node: install-kubeadm.sh v1.34.3
set -eu

kubernetes=${KUBERNETES_VERSION:-${1:?give a Kubernetes version}}
containerd=${CONTAINERD_VERSION:-v2.1.4}
runc=${RUNC_VERSION:-v1.3.0}
cni=${CNI_PLUGINS_VERSION:-v1.8.0}
crictl=${CRICTL_VERSION:-v1.34.0}
arch=$(dpkg --print-architecture)

downloads=$(mktemp -d)
trap 'rm -rf "$downloads"' EXIT

# fetch URL SUMS: prints the path of the file, which one of the SHA-256 sums at SUMS must match.
fetch() {
    file=$downloads/${1##*/}
    curl -fsSL --retry 5 -o "$file" "$1" && curl -fsSL --retry 5 -o "$file.sums" "$2" || return
    grep -q "$(sha256sum <"$file" | cut -c 1-64)" "$file.sums" || { echo "$1 has a wrong checksum" >&2; return 1; }
    echo "$file"
}

# unpack URL SUFFIX FOLDER
unpack() {
    archive=$(fetch "$1" "$1$2")
    mkdir -p "$3"
    tar -xzf "$archive" -C "$3"
}

# put PATH: writes standard input there.
put() {
    mkdir -p "${1%/*}"
    cat >"$1"
}

apt-get update
DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    ca-certificates conntrack curl ethtool iptables kmod

if ! systemd-detect-virt --container --quiet; then
    echo br_netfilter | put /etc/modules-load.d/kubernetes.conf
    modprobe br_netfilter
fi
printf '%s\n' net.ipv4.ip_forward=1 fs.inotify.max_user_instances=8192 fs.inotify.max_user_watches=524288 |
    put /etc/sysctl.d/99-kubernetes.conf
sysctl -p /etc/sysctl.d/99-kubernetes.conf || true

hub=https://github.com
unpack "$hub/containerd/containerd/releases/download/$containerd/containerd-static-${containerd#v}-linux-$arch.tar.gz" .sha256sum /usr
unpack "$hub/containernetworking/plugins/releases/download/$cni/cni-plugins-linux-$arch-$cni.tgz" .sha256 /opt/cni/bin
unpack "$hub/kubernetes-sigs/cri-tools/releases/download/$crictl/crictl-$crictl-linux-$arch.tar.gz" .sha256 /usr/bin
release=$hub/opencontainers/runc/releases/download/$runc
program=$(fetch "$release/runc.$arch" "$release/runc.sha256sum")
install "$program" /usr/bin/runc
for name in kubeadm kubelet kubectl; do
    url=https://dl.k8s.io/release/$kubernetes/bin/linux/$arch/$name
    program=$(fetch "$url" "$url.sha256")
    install "$program" "/usr/bin/$name"
done

# In a user namespace, containerd may not load AppArmor profiles or lower OOM scores.
grep -q '^ *0 *0 *4294967295$' /proc/self/uid_map && unprivileged=false || unprivileged=true
[ -e /etc/containerd/config.toml ] || put /etc/containerd/config.toml <<END
version = 3
[plugins."io.containerd.cri.v1.images".registry]
config_path = "/etc/containerd/certs.d"
[plugins."io.containerd.cri.v1.runtime"]
disable_apparmor = $unprivileged
restrict_oom_score_adj = $unprivileged
[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = { SystemdCgroup = true }
END
echo 'runtime-endpoint: unix:///run/containerd/containerd.sock' | put /etc/crictl.yaml

put /usr/lib/systemd/system/containerd.service <<'END'
[Unit]
After=network.target
[Service]
Type=notify
ExecStart=/usr/bin/containerd
Restart=always
RestartSec=5
Delegate=yes
KillMode=process
TasksMax=infinity
OOMScoreAdjust=-999
[Install]
WantedBy=multi-user.target
END

put /usr/lib/systemd/system/kubelet.service <<'END'
[Unit]
Wants=network-online.target
After=network-online.target containerd.service
StartLimitIntervalSec=0
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
EnvironmentFile=-/etc/sysconfig/kubelet
ExecStart=/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \
    --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
Restart=always
RestartSec=10
[Install]
WantedBy=multi-user.target
END

systemctl daemon-reload
systemctl enable --now containerd.service
systemctl enable kubelet.service
