//! The instance of a Kubernetes node.

use super::image::Image;
use super::{Blueprint, Devices, USER_DATA, confine, keys};
use crate::api::{InstanceType, MachineSpec};
use crate::daemon::Keys;
use crate::stop::{Step, invalid};

const KERNEL_MODULES: &str = "ip_vs,ip_vs_rr,ip_vs_wrr,ip_vs_sh,ip_tables,ip6_tables,iptable_raw,netlink_diag,\
                              nf_nat,overlay,br_netfilter,xt_socket";
const UNCONFINED: &str = "lxc.apparmor.profile=unconfined\nlxc.mount.auto=proc:rw sys:rw cgroup:rw\n\
                          lxc.cgroup.devices.allow=a\nlxc.cap.drop=\n";

/// What kubeadm and kubelet need of a container.
#[derive(Default)]
pub struct NodeSettings {
    pub config: Keys,
    pub devices: Devices,
}

impl NodeSettings {
    pub fn new(is_privileged: bool, daemon: &str) -> Self {
        let disk = |source, path| keys([("type", "disk"), ("source", source), ("path", path)]);
        let mut config = keys([("linux.kernel_modules", KERNEL_MODULES)]);
        // kubeadm looks there for the kernel's config.
        let mut boot = disk("/boot", "/usr/lib/ostree-boot");
        boot.insert("readonly".into(), "true".into());
        let mut devices = Devices::from([("kubeadm-host-boot".into(), boot)]);
        if is_privileged {
            config.extend(keys([
                ("security.privileged", "true"),
                ("security.nesting", "true"),
                ("raw.lxc", UNCONFINED),
            ]));
            let kmsg = keys([("type", "unix-char"), ("source", "/dev/kmsg"), ("path", "/dev/kmsg")]);
            devices.insert("kubelet-dev-kmsg".into(), kmsg);
        } else if daemon == "lxd" {
            config.insert("security.nesting".into(), "true".into());
            devices.insert(
                "00-disable-snapd".into(),
                disk("/dev/null", "/usr/lib/systemd/system/snapd.service"),
            );
            devices.insert(
                "00-disable-apparmor".into(),
                disk("/dev/null", "/usr/lib/systemd/system/apparmor.service"),
            );
        }
        Self { config, devices }
    }
}

/// How an instance comes by its node settings.
pub enum Tuning {
    None,
    Inline(NodeSettings),
    Profile(String),
}

pub struct Node<'a> {
    pub spec: &'a MachineSpec,
    pub machine_name: &'a str,
    pub image: Image,
    pub bootstrap_data: &'a str,
    pub tuning: Tuning,
    pub is_confined: bool,
}

impl Node<'_> {
    pub fn blueprint(self) -> Step<Blueprint> {
        let spec = self.spec;
        let own_devices = devices(&spec.devices)?;
        if self.is_confined {
            confine::check(&spec.config, &own_devices)?;
        }
        let mut blueprint = Blueprint {
            is_virtual_machine: spec.instance_type == InstanceType::VirtualMachine,
            image: self.image,
            flavor: spec.flavor.clone(),
            profiles: spec.profiles.clone(),
            target: spec.target.clone(),
            config: keys([(USER_DATA, self.bootstrap_data)]),
            ..Blueprint::default()
        };
        match self.tuning {
            Tuning::Inline(settings) if !blueprint.is_virtual_machine => {
                blueprint.config.extend(settings.config);
                blueprint.devices = settings.devices;
            }
            Tuning::Profile(name) if !blueprint.is_virtual_machine => {
                blueprint.profiles.get_or_insert_with(|| vec!["default".into()]).push(name);
            }
            _ => {}
        }
        if spec.instance_type == InstanceType::Kind {
            blueprint.config.remove("security.nesting");
            blueprint.config.insert("oci.entrypoint".into(), "/init /sbin/init".into());
        } else {
            blueprint.add_text("/opt/cluster-api/install-kubeadm.sh", include_str!("install-kubeadm.sh"));
        }
        blueprint.config.extend(spec.config.clone());
        blueprint.config.insert("user.machine-name".into(), self.machine_name.into());
        blueprint.devices.extend(own_devices);
        Ok(blueprint)
    }
}

/// An error names an entry by its place, since a value may be a secret.
fn devices(entries: &[String]) -> Step<Devices> {
    let mut devices = Devices::new();
    for (index, entry) in entries.iter().enumerate() {
        let parsed = entry.split_once(',').filter(|(name, _)| !name.is_empty()).and_then(|(name, rest)| {
            let pairs = rest.split(',').map(|pair| pair.split_once('=').filter(|(key, _)| !key.is_empty()));
            Some((name, pairs.collect::<Option<Vec<_>>>()?))
        });
        let Some((name, pairs)) = parsed else {
            return invalid(format!("spec.devices[{index}] must have the form NAME,KEY=VALUE,KEY=VALUE"));
        };
        devices.entry(name.into()).or_default().extend(keys(pairs));
    }
    Ok(devices)
}
