case " $(. /etc/os-release && echo "${ID-} ${ID_LIKE-}") " in
  *" debian "* | *" ubuntu "*) manager=apt-get ;;
  *" fedora "* | *" rhel "* | *" centos "*) manager=yum ;;
  *) if has apt-get; then manager=apt-get; elif has yum; then manager=yum; else
    echo 'this host has neither apt nor yum'
    exit 1
  fi ;;
esac
if [ $# -eq 0 ]; then
  set -- socat conntrack ipset ebtables chrony ipvsadm
  [ $manager != yum ] || set -- openssl "$@"
fi

mount=/mnt/kubekey/repository
list=/etc/apt/sources.list.d/kubekey.list
repo=/etc/yum.repos.d/kubekey.repo
forget_iso() {
  rm -f $list $repo
  ! mountpoint -q $mount || umount $mount
}
if [ -n "$iso" ]; then
  forget_iso
  trap forget_iso EXIT
  mkdir -p $mount
  mount -t iso9660 -o loop,ro "$iso" $mount
  if [ $manager = yum ]; then
    printf '[kubekey]\nname=KubeKey\nbaseurl=file://%s\ngpgcheck=0\n' $mount >$repo
  else
    echo "deb [trusted=yes] file://$mount ./" >$list
    apt-get update -o Dir::Etc::SourceList=$list -o Dir::Etc::SourceParts=- -o APT::Get::List-Cleanup=0
  fi
fi

if $update; then
  if [ $manager = yum ]; then yum clean all; yum makecache; else apt-get update; fi
fi
DEBIAN_FRONTEND=noninteractive $manager install -y "$@"
