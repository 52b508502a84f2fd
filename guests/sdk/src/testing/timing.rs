//! Times a plugin's own logic, without this test host's.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hint::black_box;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::{Imports, TestHost};
use crate::Result;
use crate::plan::Operation;

pub(super) type Answer = Result<Option<Vec<u8>>>;
/// What `get` and `kind` have answered, by query.
pub(super) type Answers = Rc<RefCell<HashMap<Vec<u8>, Answer>>>;

impl TestHost {
    /// The mean time of a pass whose reads are answered from a table, and whose plan is encoded but
    /// not applied.
    #[doc(hidden)]
    pub fn time_pass(&self, kind: &str, name: &str, repeats: u32) -> Duration {
        let key = self.management.key(kind, name);
        let (request, answers) = (self.request(&key).to_string(), Answers::default());
        self.world.borrow_mut().begin(&key, None);
        let pass = || {
            let (world, handlers) = (self.world.clone(), self.handlers.clone());
            let imports = Imports { world, handlers, answers: Some(answers.clone()) };
            for write in self.plugin.reconcile(imports, request.as_bytes()).1 {
                black_box(serde_json::to_vec(&write.subject).ok());
                if let Operation::Patch(patch) | Operation::PatchStatus(patch) = write.operation {
                    black_box(serde_json::to_vec(&patch).ok());
                }
            }
        };
        pass();
        let began = Instant::now();
        (0..repeats).for_each(|_| pass());
        began.elapsed() / repeats.max(1)
    }
}
