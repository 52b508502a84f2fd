//! The `log` interface.

use serde_json::{Map, Value};
use tracing::{debug, error, info, warn};

use super::Fault;
use super::bindings::log::Host;
use super::bindings::types::Json;
use super::fault::parse;
use super::instance::{Instance, spend};

/// What the host adds to each line. Counting it makes a flood of empty lines a flood too.
const LINE_OVERHEAD: usize = 128;

impl Host for Instance {
    async fn write(&mut self, level: String, message: String, fields: Json) -> wasmtime::Result<()> {
        let world = self.enter()?;
        spend(
            &mut self.used.log,
            LINE_OVERHEAD + message.len() + fields.len(),
            "logSize",
            self.limits.log_size,
        )?;
        let fields: Map<String, Value> = parse("set of log fields", &fields)?;
        let fields = (!fields.is_empty()).then(|| world.redactor().scrub(&Value::Object(fields).to_string()));
        // As fields, not as the message: fields are quoted, so a guest cannot forge a line.
        let text = world.redactor().scrub(&message);
        match level.as_str() {
            "error" => error!(target: "capstan::guest", text, fields, "plugin log"),
            "warn" => warn!(target: "capstan::guest", text, fields, "plugin log"),
            "info" => info!(target: "capstan::guest", text, fields, "plugin log"),
            "debug" => debug!(target: "capstan::guest", text, fields, "plugin log"),
            _ => {
                let cause = "it is not error, warn, info or debug".to_owned();
                return Err(Fault::Misuse { what: "log level", cause }.into());
            }
        }
        Ok(())
    }
}
