//! Whatever is cut short or forgotten, the end is that of an undisturbed run.

use crate::site::*;

/// Lets the host die after each write and each outside call of `story` in turn, and each write be
/// refused or lose its reply.
pub fn disturb_everywhere(start: impl Fn() -> Site, story: impl Fn(&mut Site)) {
    let mut undisturbed = start();
    let first = undisturbed.passes.len();
    story(&mut undisturbed);
    let expected = undisturbed.state();

    // A crash after a pass's last effect cuts nothing short, so one run has all of those.
    let mut site = start();
    site.dies_after_each_plan = true;
    story(&mut site);
    assert_same(&site.state(), &expected, "after every plan");

    for (number, pass) in undisturbed.passes.iter().enumerate().skip(first) {
        let crashes = (1..pass.writes.len() + pass.calls.len()).map(Mishap::Crash);
        for mishap in crashes.chain(Mishap::failures_of(&pass.writes)) {
            let mut site = start();
            site.mishap = Some((number, mishap.clone()));
            story(&mut site);
            assert_same(&site.state(), &expected, &format!("after {mishap:?} in {pass:#?}"));
            site.assert_quiet();
        }
    }
}

fn assert_same(state: &[Value], expected: &[Value], when: &str) {
    assert_eq!(state.len(), expected.len(), "{when}");
    for (found, expected) in state.iter().zip(expected) {
        assert!(found == expected, "{when}\nfound    {found}\nexpected {expected}");
    }
}

fn single() -> Site {
    let mut site = Site::new(1);
    site.add_machine("cp", true);
    site
}

#[test]
fn a_crash_or_failed_write_at_any_point_of_provisioning_starts_no_job_twice() {
    disturb_everywhere(single, |site| {
        site.converge();
        assert_eq!(site.machine(0).started_jobs(), PROVISIONING);
        assert!(site.machine(0).script("cloud-config").contains("kubeadm init"));
    });
}

#[test]
fn a_crash_or_failed_write_at_any_point_of_a_deletion_still_cleans_the_host_once() {
    disturb_everywhere(
        || single().converged(),
        |site| {
            site.host.delete("KKMachine", "cp");
            site.converge();
            assert_eq!(site.host.get("KKMachine", "cp"), None);
        },
    );
}

#[test]
fn losing_all_status_at_any_point_provisions_nothing_twice() {
    let undisturbed = single().converged();
    for passes in 1..=undisturbed.passes.len() {
        let mut site = single();
        site.run_until(|site| site.passes.len() == passes);
        site.drop_status();
        site.converge();
        assert_same(&site.state(), &undisturbed.state(), &format!("after {passes} passes"));
    }
}

#[test]
fn after_a_move_the_status_is_rebuilt_without_the_hosts() {
    let mut site = Site::pair().converged();
    let (before, passes) = (site.state(), site.passes.len());
    site.drop_status();
    site.converge();
    assert_eq!(site.state(), before);
    assert!(site.passes[passes..].iter().all(|pass| pass.calls.is_empty()));
}
