//! The baseline of `cargo xtask bench pass`. It takes a JSON list of objects on standard input, and
//! prints the mean time in µs of a native pass over the first.

use capstan_sdk::testing::TestHost;
use serde_json::Value;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let repeats = std::env::args().nth(1).ok_or("say how many passes to run")?.parse()?;
    let objects: Vec<Value> = serde_json::from_reader(std::io::stdin())?;
    let mut host = TestHost::new(capstan_etcdadm::plugin());
    objects.iter().for_each(|object| host.put(object.clone()));
    let text = |field| objects[0]["metadata"][field].as_str().unwrap_or_default();
    let name = format!("{}/{}", text("namespace"), text("name"));

    let time = host.time_pass("EtcdadmConfig", &name, repeats);
    assert_eq!(host.reconcile("EtcdadmConfig", &name).writes.len(), 2, "it should store data and a status");
    println!("{}", time.as_secs_f64() * 1e6);
    Ok(())
}
