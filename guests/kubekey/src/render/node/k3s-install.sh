#!/bin/bash
# Starts /usr/local/bin/k3s as a systemd service, in place of k3s's own installer. It downloads nothing.
# It takes INSTALL_K3S_EXEC, further arguments for k3s, and the K3S_ and proxy variables.
set -euo pipefail
read -ra words <<<"${INSTALL_K3S_EXEC-}"
set -- ${words[@]+"${words[@]}"} "$@"
case ${1-} in
  server | agent) ;;
  *) if [ -n "${K3S_URL-}" ]; then set -- agent "$@"; else set -- server "$@"; fi ;;
esac
unit=k3s
[ "$1" = server ] || unit=k3s-agent

mkdir -p /etc/rancher/k3s
(
  umask 077
  for variable in ${!K3S_@} {HTTP,HTTPS,NO}_PROXY; do
    [ -z "${!variable-}" ] || printf 'export %s=%q\n' "$variable" "${!variable}"
  done >/etc/rancher/k3s/start
  echo "exec /usr/local/bin/k3s$(printf ' %q' "$@")" >>/etc/rancher/k3s/start
)
for tool in kubectl crictl ctr; do
  command -v $tool >/dev/null || ln -sf k3s /usr/local/bin/$tool
done

cat >/etc/systemd/system/$unit.service <<END
[Unit]
Description=k3s
Wants=network-online.target
After=network-online.target

[Service]
Type=notify
ExecStart=/bin/bash /etc/rancher/k3s/start
TimeoutStartSec=0
Restart=always
RestartSec=5
Delegate=yes
KillMode=process
LimitNOFILE=1048576
LimitNPROC=infinity
TasksMax=infinity

[Install]
WantedBy=multi-user.target
END

{
  echo '#!/bin/bash'
  echo "unit=$unit"
  cat <<'END'
set -euo pipefail
[ ! -e /etc/systemd/system/$unit.service ] || systemctl disable --now $unit

# Containers outlive the service, each below a shim that k3s unpacked.
end_tree() {
  local child children
  children=$(cat /proc/"$1"/task/*/children 2>/dev/null) || true
  kill -KILL "$1" 2>/dev/null || true
  for child in $children; do end_tree "$child"; done
}
for process in /proc/[0-9]*; do
  case $(readlink "$process/exe" || true) in
    /var/lib/rancher/k3s/data/*/bin/containerd-shim*) end_tree "${process#/proc/}" ;;
  esac
done
findmnt -rn -o TARGET | awk '/^\/(run\/k3s|var\/lib\/rancher\/k3s|var\/lib\/kubelet)\//' | sort -r |
  while read -r mount; do umount "$(printf %b "$mount")"; done

for folder in /etc/rancher/{k3s,node} /run/k3s /var/lib/rancher/k3s; do
  [ ! -d $folder ] || find $folder/ -xdev -mindepth 1 -delete
done
find /usr/local/bin -maxdepth 1 -lname k3s -delete
rm -f /etc/systemd/system/$unit.service /usr/local/bin/k3s "$0"
systemctl daemon-reload
END
} >/usr/local/bin/$unit-uninstall.sh
chmod 0755 /usr/local/bin/$unit-uninstall.sh

systemctl daemon-reload
systemctl enable $unit
systemctl restart $unit
