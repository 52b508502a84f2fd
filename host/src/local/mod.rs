//! A throwaway etcd and kube-apiserver on loopback, for `capstan dev`.
//!
//! The test bed compiles this folder too, so it may use nothing else of this crate.

pub mod assets;
pub mod credentials;
pub mod etcd;
pub mod pace;
pub mod plane;
pub mod process;
