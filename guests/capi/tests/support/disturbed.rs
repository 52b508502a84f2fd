//! Runs a bootstrap provider's whole story again for each of its writes, with a mishap at that write.

mod mishap;

use capstan_sdk::testing::TestHost;
use serde_json::{Value, json};

use self::mishap::Mishap;

const MOST_ROUNDS: usize = 20;

/// The writes of each pass so far, and the mishap to come, with the number of its pass.
#[derive(Debug, Default)]
pub struct Run {
    passes: Vec<Vec<String>>,
    mishap: Option<(usize, Mishap)>,
}

impl Run {
    /// Gives every config of the kind a pass, in turn, until a round writes nothing.
    pub fn converge(&mut self, host: &mut TestHost, kind: &str) {
        for _ in 0..MOST_ROUNDS {
            let mut is_quiet = true;
            for config in host.list(kind) {
                is_quiet &= self.pass(host, kind, config["metadata"]["name"].as_str().unwrap());
            }
            if is_quiet {
                return;
            }
        }
        panic!("it never becomes quiet: {self:#?}");
    }

    fn pass(&mut self, host: &mut TestHost, kind: &str, name: &str) -> bool {
        let due = self.mishap.as_ref().filter(|(pass, _)| *pass == self.passes.len());
        let pass = match due {
            Some((_, mishap)) => mishap.befall(host, kind, name),
            None => host.reconcile(kind, name),
        };
        let is_quiet = due.is_none() && pass.writes.is_empty() && pass.result.is_ok();
        self.passes.push(pass.writes);
        is_quiet
    }
}

/// Requires every disturbed run to end as the calm one does. Gives that end, and its number of writes.
pub fn at_each_write(story: impl Fn(&mut Run) -> Value) -> (Value, usize) {
    let mut calm = Run::default();
    let end = story(&mut calm);
    for (pass, writes) in calm.passes.iter().enumerate().filter(|(_, writes)| !writes.is_empty()) {
        for mishap in (0..=writes.len()).map(Mishap::Crash).chain(Mishap::failures_of(writes)) {
            let mut run = Run { passes: Vec::new(), mishap: Some((pass, mishap)) };
            assert_eq!(story(&mut run), end, "{run:#?}");
        }
    }
    (end, calm.passes.concat().len())
}

/// What must not depend on chance: which objects there are, who owns them, and the configs' status.
pub fn outline(host: &TestHost, kind: &str) -> Value {
    let outline = |mut object: Value| {
        if let Some(Value::Array(conditions)) = object.pointer_mut("/status/conditions") {
            conditions.sort_by_key(|condition| condition["type"].to_string());
            conditions.iter_mut().for_each(|condition| condition["lastTransitionTime"] = Value::Null);
        }
        let metadata = &object["metadata"];
        let owners = metadata["ownerReferences"].as_array().into_iter().flatten().map(|owner| &owner["name"]);
        json!([metadata["name"], owners.collect::<Vec<_>>(), metadata["finalizers"], object["status"]])
    };
    [kind, "Secret", "ConfigMap"].into_iter().flat_map(|kind| host.list(kind)).map(outline).collect()
}

/// Does what the core does once a config has data, and then what `clusterctl move` does to its status.
pub fn move_configs(host: &mut TestHost, kind: &str) {
    for config in host.list(kind) {
        let owner = &config["metadata"]["ownerReferences"][0];
        let mut named =
            json!({"spec": {"bootstrap": {"dataSecretName": config["status"]["dataSecretName"]}}});
        if owner["kind"] == "MachinePool" {
            named = json!({"spec": {"template": named}});
        }
        host.patch(owner["kind"].as_str().unwrap(), owner["name"].as_str().unwrap(), named);
        host.patch(kind, config["metadata"]["name"].as_str().unwrap(), json!({"status": null}));
    }
    host.patch("Cluster", "demo", json!({"status": null}));
}
