//! The boot data.

use capstan_capi::SUCCESS_MARKER;

use crate::api::Spec;

/// A script for cloud-init. Infrastructure providers look for the marker that it leaves last.
pub fn script(spec: &Spec) -> String {
    let commands: String = spec.commands.iter().map(|command| format!("{command}\n")).collect();
    format!("#!/bin/sh\nset -e\n{commands}mkdir -p /run/cluster-api\necho success > {SUCCESS_MARKER}\n")
}
