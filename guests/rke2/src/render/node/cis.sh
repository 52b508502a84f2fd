#!/bin/sh
# RKE2 does not start under a CIS profile without an etcd user and hardened kernel settings.
set -eu

getent group etcd >/dev/null || groupadd --system etcd
getent passwd etcd >/dev/null || useradd --system --gid etcd --no-create-home --shell /sbin/nologin etcd

# Each way of installing RKE2 has its own prefix. The last one found wins.
settings=
for share in /usr/share /usr/local/share /opt/rke2/share; do
    if [ -f "$share/rke2/rke2-cis-sysctl.conf" ]; then
        settings=$share/rke2/rke2-cis-sysctl.conf
    fi
done
if [ -z "$settings" ]; then
    echo "rke2-cis-sysctl.conf was not found: is RKE2 installed?" >&2
    exit 1
fi
cp -f "$settings" /etc/sysctl.d/90-rke2-cis.conf
sysctl -p /etc/sysctl.d/90-rke2-cis.conf
