mod etcdadm;
mod host;
