mkdir -p rootfs/bin rootfs/sbin rootfs/etc rootfs/proc rootfs/sys rootfs/dev
cp /bin/busybox rootfs/bin
chroot rootfs /bin/busybox --install -s /bin
ln -s /bin/busybox rootfs/sbin/init
echo '::respawn:/bin/udhcpc -f -s /etc/dhcp' >rootfs/etc/inittab
cat >rootfs/etc/dhcp <<'END'
#!/bin/sh
[ "$1" != bound ] || ip address add "$ip/$mask" dev eth0
END
chmod +x rootfs/etc/dhcp
printf 'architecture: %s\ncreation_date: 1\n' "$(uname -m)" >metadata.yaml
