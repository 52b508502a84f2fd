mod claims;
mod cluster;
mod crashes;
mod faults;
mod lifecycle;
#[path = "../../../capi/tests/support/mishap.rs"]
mod mishap;
mod scripts;
mod site;
mod stand_in;
mod takeover;
mod upgrade;
mod upgrade_detours;
