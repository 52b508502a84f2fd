mod etcdadm;
mod host;
mod rke2;
mod rollout;
