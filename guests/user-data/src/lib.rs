//! Boot data for machines.
//!
//! A provider fills in a model and renders it. Nothing here pastes text into a document, so no
//! value can break one or add to it.
//!
//! ```
//! use capstan_user_data::{CloudConfig, File, Text, shell};
//!
//! let mut config = CloudConfig::default();
//! config.write_files.push(File::new("/etc/app/password", "p{{ss").root("0600"));
//! config.runcmd.push(Text::live("hostname {{ ds.meta_data.local_hostname }}"));
//! config.runcmd.push(shell::join(["app", "--name", "two words"]));
//! assert!(config.render().starts_with("## template: jinja\n#cloud-config\n"));
//! ```

pub mod actions;
mod cloud_config;
mod encoding;
pub mod ignition;
mod net;
pub mod shell;
mod stored;
mod text;
pub mod yaml;

pub use cloud_config::{CloudConfig, Commands, File, Ntp, User};
pub use encoding::gzip;
pub use ignition::Ignition;
pub use net::host_port;
pub use stored::Document;
pub use text::Text;
pub use yaml::Yaml;
