mod etcdadm;
mod host;
mod rke2;
