mod bootstrap;
mod fleet;
mod handover;
mod health;
mod holds;
mod kubeconfig;
mod machines;
#[path = "../../../capi/tests/support/mishap.rs"]
mod mishap;
mod removal;
mod rules;
mod simulation;
mod stage;
mod status;
mod wire;
mod world;
