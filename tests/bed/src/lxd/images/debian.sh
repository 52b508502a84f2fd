# debootstrap cannot resolve cloud-init's need for python3-cffi-backend by itself.
boot=systemd-sysv,dbus,udev,cloud-init,python3-cffi-backend,openssh-server,sudo,ifupdown,isc-dhcp-client
node=iptables,iproute2,containerd,haproxy,conntrack,socat,ethtool,kmod
debootstrap --variant=minbase --include=$boot,$node bookworm rootfs

# Every container unpacks a copy, so leave out what none needs.
rm -rf rootfs/var/cache/apt/archives/*.deb rootfs/usr/share/doc/* rootfs/usr/share/locale/* rootfs/usr/share/man/*
printf 'datasource_list: [NoCloud]\nlocale: false\n' >rootfs/etc/cloud/cloud.cfg.d/99-testbed.cfg
chroot rootfs systemctl mask apt-daily.timer apt-daily-upgrade.timer
: >rootfs/etc/machine-id
: >rootfs/etc/resolv.conf

mkdir templates
printf '%s: {{ container.name }}\n' instance-id local-hostname >templates/meta-data
echo '{{ config_get("cloud-init.user-data", "") }}' >templates/user-data
cat >metadata.yaml <<END
architecture: $(uname -m)
creation_date: 1
templates:
  /var/lib/cloud/seed/nocloud-net/meta-data: {when: [create], template: meta-data}
  /var/lib/cloud/seed/nocloud-net/user-data: {when: [create], template: user-data}
END
