mod balancer;
mod bootstrap;
mod crashes;
mod deletion;
mod fixture;
mod identity;
mod instance;
mod kind;
mod lifecycle;
#[path = "../../../capi/tests/support/mishap.rs"]
mod mishap;
#[path = "../mock/mod.rs"]
mod mock;
mod node;
mod ovn;
mod profile;
mod takeover;
