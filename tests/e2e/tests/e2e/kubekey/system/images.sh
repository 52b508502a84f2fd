# Makes the control plane's images of the programs in /root/layer/bin, under each tag that is given.
cd /root
ln -s busybox layer/bin/sleep
# They need no library, but they do name a loader.
cp --parents -L /lib64/ld-linux-x86-64.so.2 /lib/x86_64-linux-gnu/libc.so.6 layer
tar -C layer -cf layer.tar .
cat >config.json <<END
{"architecture": "amd64", "os": "linux", "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "1000000"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <layer.tar | head -c 64)"]}}
END
tags='"localhost/pause:3.10.1"'
for version; do
  for program in apiserver controller-manager scheduler; do
    tags="$tags, \"localhost/kube-$program:$version\""
  done
done
echo "[{\"Config\": \"config.json\", \"RepoTags\": [$tags], \"Layers\": [\"layer.tar\"]}]" >manifest.json

# What containerd must do without in an unprivileged container.
cat >/etc/containerd/config.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:3.10.1"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
END
systemctl restart containerd
tar -cf - manifest.json config.json layer.tar | ctr -n k8s.io images import -
rm -r layer layer.tar
