//! Seeded histories of faults, each followed by calm. `CAPSTAN_TEST_SEED` runs one, and prints it.
//!
//! Most run the provider's survey, decision and actions on a typed model of the objects. Fewer run the
//! whole plugin in the SDK's test host.

mod history;
mod typed;

use std::ops::Range;

use self::history::{Tally, run};
use self::typed::{Bug, Typed};
use crate::stage::Objects;
use crate::world::Management;

fn seeds(all: Range<u64>) -> Range<u64> {
    std::env::var("CAPSTAN_TEST_SEED").map_or(all, |seed| seed.parse().map(|seed| seed..seed + 1).unwrap())
}

fn run_all<M: Management>(all: Range<u64>, build: impl Fn(history::SharedFleet) -> M) {
    let (mut tally, seeds) = (Tally::default(), seeds(all));
    for seed in seeds.clone() {
        if let Err(harm) = run(seed, &build, &mut tally, seeds.end - seeds.start == 1) {
            panic!("with CAPSTAN_TEST_SEED={seed}: {harm}");
        }
    }
    println!("{tally:?}");
    let histories = (seeds.end - seeds.start) as usize;
    // A simulation in which nothing happens proves nothing.
    assert!(histories == 1 || (tally.removals > histories && tally.crashes > histories), "{tally:?}");
}

#[test]
fn ten_thousand_histories_do_no_harm_and_converge() {
    run_all(0..10_000, |fleet| Typed::new(fleet, None));
}

#[test]
fn histories_of_the_whole_plugin_do_no_harm_and_converge() {
    run_all(0..20, Objects::new);
}

#[test]
fn each_seeded_bug_is_caught() {
    for (bug, harm) in [
        (Bug::LetsGoAtOnce, "lost quorum"),
        (Bug::TrustsEveryMember, "lost quorum"),
        (Bug::TrustsOnlyTheStatus, "a second bootstrap"),
        (Bug::MissesTheNewestMachine, "beyond replicas + maxSurge"),
        (Bug::TakesStrangersForDead, "a live member was removed"),
        (Bug::DoesNotRelay, "a live member was removed"),
        (Bug::ForgetsInfrastructure, "leaked"),
        (Bug::NeverCountsAsDead, "did not converge"),
    ] {
        let shows = |seed: &u64| {
            let outcome = run(*seed, |fleet| Typed::new(fleet, Some(bug)), &mut Tally::default(), false);
            outcome.is_err_and(|found| found.contains(harm))
        };
        let seed = (0..10_000).find(shows).unwrap_or_else(|| panic!("no history shows {bug:?} as {harm:?}"));
        println!("{bug:?}: seed {seed}");
    }
}
