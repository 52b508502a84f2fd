id kube >/dev/null 2>&1 || useradd -M -r -s /sbin/nologin -c 'Kubernetes user' kube
hostnamectl set-hostname "$name"

# In place, because the file may be a mount.
others=$(sed -e '/^# kubekey hosts BEGIN/,/^# kubekey hosts END/d' -e "s/^127\.0\.1\.1[[:space:]].*/127.0.1.1 $name/" /etc/hosts)
printf '%s\n# kubekey hosts BEGIN\n%s# kubekey hosts END\n' "$others" "$hosts" >/etc/hosts

rm -rf /tmp/kubekey
mkdir /tmp/kubekey
for folder in /etc/kubernetes{,/pki,/manifests} /usr/local/bin/kube-scripts /var/lib/calico /etc/cni/net.d \
  /opt/cni/bin /usr/libexec/kubernetes/kubelet-plugins/volume/exec; do
  mkdir -p "$folder"
  chown kube "$folder"
done

# Not every host has or allows the rest.
set +e
swapoff -a
sed -i -E '/^[^#]*[[:space:]]swap[[:space:]]/s/^/#/' /etc/fstab
[ -f /etc/selinux/config ] && sed -i 's/^SELINUX=enforcing/SELINUX=disabled/' /etc/selinux/config
has setenforce && setenforce 0
for firewall in firewalld ufw; do
  systemctl disable --now "$firewall" 2>/dev/null
done
xargs -n 1 modprobe </etc/modules-load.d/kubekey.conf
sysctl -p /etc/sysctl.d/99-z-kubekey.conf
for tool in iptables ip6tables arptables ebtables; do
  update-alternatives --set "$tool" "/usr/sbin/$tool-legacy" 2>/dev/null
done
set -e
