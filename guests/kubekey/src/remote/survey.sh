# survey FOLDER: what the host has, and how this claim's jobs stand.
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
for tool in bash flock setsid timeout; do
  command -v $tool >/dev/null || { echo "$tool is not installed" >&2; exit 1; }
done
[ ! -r /etc/os-release ] || (. /etc/os-release; echo "os ${ID-} ${VERSION_ID-}")

[ ! -e /etc/kubernetes/kubelet.conf ] || echo has kubeadm-node
[ ! -e /etc/systemd/system/k3s.service ] && [ ! -e /etc/systemd/system/k3s-agent.service ] || echo has k3s-node
[ ! -e /run/cluster-api/bootstrap-success.complete ] || echo has success
command -v containerd >/dev/null && [ -e /run/containerd/containerd.sock ] && echo has containerd
command -v docker >/dev/null && [ -e /run/docker.sock ] && echo has docker
for program in kubeadm kubelet kubectl k3s; do
  [ ! -f /usr/local/bin/$program ] || echo has $program
done

for file in "$1"/files/*; do
  [ ! -f "$file" ] || echo "file ${file##*/}"
done
for job in "$1"/jobs/*; do
  [ -d "$job" ] || continue
  (
    cd "$job" || exit
    flock -n 9 || { echo "running ${job##*/}"; exit; }
    [ -e pid ] || exit 0
    age=$(($(date +%s) - $(stat -c %Y exit 2>/dev/null || echo 0)))
    retry=repeatable
    [ ! -e final ] || retry=final
    printf '%s\n' "ended ${job##*/} $(cat exit 2>/dev/null | grep . || echo none) $age $retry $(cat step 2>/dev/null)"
  ) 9<"$job" || exit
done
