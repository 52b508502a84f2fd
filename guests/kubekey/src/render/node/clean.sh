# No other job of this claim may go on, or start late.
for other in "$job"/../*/; do
  [ ! "$other" -ef "$job" ] || continue
  : >"$other/final"
  flock -n "$other" true || kill "$(cat "$other/pid")" || true
  flock "$other" rm -f "$other/script"
done

if has kubeadm; then
  kubeadm reset --force --cri-socket "$socket"
fi
for uninstaller in /usr/local/bin/k3s{,-agent}-uninstall.sh; do
  [ ! -x "$uninstaller" ] || "$uninstaller"
done
if [ -e /etc/systemd/system/kubelet.service ]; then
  systemctl disable --now kubelet
fi

# Which of these a host has depends on its network plugin.
set +e
for table in filter nat; do
  iptables -t $table -F
  iptables -t $table -X
done
ipvsadm -C
for link in /sys/class/net/{kube-ipvs0,nodelocaldns,cni0,flannel*,cilium_*,cali*}; do
  [ ! -e "$link" ] || ip link delete "${link##*/}"
done
for namespace in /run/netns/cni-*; do
  [ ! -e "$namespace" ] || ip netns delete "${namespace##*/}"
done
set -e

for folder in /etc/{kubernetes,cni,flannel,kubekey} /usr/local/bin/kube-scripts /var/log/{pods,calico} \
  /var/lib/{kubelet,cni,calico,rook} /var/openebs /run/{kubeadm,calico,flannel} /tmp/kubekey \
  /etc/systemd/system/kubelet.service.d; do
  [ -d "$folder" ] || continue
  real=$(realpath "$folder")
  # A volume that is still mounted would lose its data, so a failure here ends the job.
  findmnt -rn -o TARGET | awk -v under="$real/" 'index($0, under) == 1' | sort -r | while read -r mount; do
    umount "$(printf %b "$mount")"
  done
  find "$real" -xdev -mindepth 1 -delete
  [ -L "$folder" ] || mountpoint -q "$folder" || rmdir "$folder"
done
rm -f /etc/systemd/system/kubelet.service /run/cluster-api/bootstrap-success.complete

systemctl daemon-reload
if systemctl is-active --quiet containerd; then
  systemctl restart containerd
fi
