//! Timers, retries and resyncs.

use std::time::Duration;

use capstan_sdk::testing::TestHost;
use capstan_sdk::{Controller, Error, Next, Plugin, Result};

use crate::widget::{Widget, host_for, run};

fn returning(result: Result<Next>) -> TestHost {
    let controller = Controller::new("widget", move |_, _: &mut Widget| result.clone());
    host_for(Plugin::new("widgets", "1.0.0").controller(controller.resync(Duration::from_mins(1))))
}

#[test]
fn timers_and_resyncs_fire_as_time_goes_by() {
    for (next, passes) in
        [(Next::After(Duration::from_secs(10)), 13), (Next::After(Duration::MAX), 3), (Next::Done, 3)]
    {
        let mut host = returning(Ok(next));
        let (start, time) = (host.now(), Duration::from_secs(125));
        assert_eq!(host.run_for(time).len(), passes);
        assert_eq!(host.now(), start + time);
    }
}

#[test]
fn a_wait_of_nothing_does_not_stop_the_clock() {
    assert_eq!(returning(Ok(Next::After(Duration::ZERO))).run_for(Duration::from_millis(200)).len(), 201);
}

#[test]
fn retries_back_off_up_to_five_minutes() {
    let mut host = returning(Err(Error::invalid("no")));
    let waits = (0..40).map(|_| {
        run(&mut host);
        host.next_timer().unwrap().as_millis()
    });
    let waits: Vec<_> = waits.collect();
    assert_eq!((&waits[..3], waits[39]), (&[50, 100, 200][..], 300_000));
}

#[test]
fn an_object_is_due_when_its_time_has_come_but_settling_fires_no_timer() {
    let mut host = returning(Ok(Next::After(Duration::from_secs(10))));
    host.settle();
    assert_eq!(host.due(), []);

    host.advance(Duration::from_secs(11));
    assert!(host.settle().is_empty());
    assert_eq!(host.next_timer(), Some(Duration::ZERO));
    assert_eq!(host.due(), [("Widget".into(), "w".into())]);

    host.delete("Widget", "w");
    assert_eq!(host.next_timer(), None);
}
