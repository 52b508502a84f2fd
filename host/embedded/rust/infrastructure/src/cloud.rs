//! A stand-in for a cloud, in which an instance is a ConfigMap. Replace it with `cx.send` or `cx.run`.
//!
//! Those calls act at once and wake nothing. So derive each instance's name, make each call safe to
//! repeat, and have the pass return `Next::After` while it waits.

use capstan_capi::{AddressType, MachineAddress};
use capstan_sdk::{ConfigMap, Context, Object, ObjectMeta, Result, Target};

use crate::api::InfraMachine;

pub struct Instance {
    pub provider_id: String,
    pub addresses: Vec<MachineAddress>,
}

pub fn find(cx: &mut Context, machine: &InfraMachine) -> Result<Option<Instance>> {
    Ok(cx.get::<ConfigMap>(name(machine))?.map(|found| Instance {
        provider_id: format!("{}://{}/{}", env!("CARGO_PKG_NAME"), found.metadata.namespace, found.name()),
        addresses: vec![MachineAddress { type_: AddressType::Hostname, address: machine.name().into() }],
    }))
}

/// A real cloud gets the boot data, which is under `value` in the Secret `data_secret`.
pub fn create(cx: &mut Context, machine: &InfraMachine, data_secret: &str) -> Result<()> {
    let instance = ConfigMap::new(ObjectMeta::named(name(machine)));
    cx.create(&instance.with("image", &machine.spec.image).with("dataSecret", data_secret));
    Ok(())
}

pub fn destroy(cx: &mut Context, machine: &InfraMachine) -> Result<()> {
    cx.delete(Target::named::<ConfigMap>(name(machine)));
    Ok(())
}

fn name(machine: &InfraMachine) -> String {
    format!("{}-instance", machine.name())
}
