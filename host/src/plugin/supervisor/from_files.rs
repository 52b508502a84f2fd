//! Follows a plugin's files.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use super::{Leaving, Origin, Supervisor};
use crate::plugin::files::{Files, Look};
use crate::plugin::load::{LoadError, Source};
use crate::plugin::saved::Shelf;
use crate::plugin::{Host, document};
use crate::telemetry::chain;

impl Supervisor {
    pub fn for_file(host: Arc<Host>, name: Arc<str>, wasm: &Path, at_start: bool) -> Self {
        let shelf = Shelf::new(&host.data.plugins(), &name);
        let saved = shelf.read();
        let last_valid = document::parse_saved(saved.document.as_deref(), &name);
        let spec = document::beside(wasm, &name).ok().map(|(spec, _)| spec).or(last_valid);
        let mut supervisor =
            Self::new(host, name, Origin::Files(Files::new(wasm, at_start).into()), shelf, saved);
        if let Some(spec) = spec {
            supervisor.adopt(spec);
            supervisor.restore();
        }
        supervisor
    }

    pub(super) fn follow_files(&mut self, now: Instant) {
        let Origin::Files(files) = &mut self.origin else { return };
        let (look, wasm) = (files.look(now), files.wasm().to_owned());
        match look {
            Look::Same => {}
            Look::Removed => self.leaving = Some(Leaving::Removed),
            // Stopping cannot wait for a slow copy beside it.
            Look::Changing => {
                if document::beside(&wasm, &self.name).is_ok_and(|(spec, _)| spec.suspend) {
                    self.brake.set(true, &self.spec.limits);
                }
            }
            Look::Changed => {
                self.loading = None;
                if let Err(error) = self.read_files(&wasm) {
                    self.refuse(chain(&error));
                }
            }
        }
    }

    fn read_files(&mut self, wasm: &Path) -> Result<(), LoadError> {
        let (spec, text) = document::beside(wasm, &self.name)?;
        self.adopt_document(spec, text);
        self.offer(Source::read(wasm, &self.spec)?);
        Ok(())
    }
}
