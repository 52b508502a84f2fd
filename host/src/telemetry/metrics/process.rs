//! The standard `process_` series, from `/proc`. Where there is none, only CPU time is reported.

use std::fs;
use std::time::Duration;

use rustix::process::{Resource, getrlimit};
use rustix::time::{ClockId, clock_gettime};

use super::Page;

/// The unit of times in `/proc`, whatever the kernel's own tick is.
const TICKS_PER_SECOND: f64 = 100.0;

pub(super) fn write(page: &mut Page) {
    let cpu = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
    page.counter("process_cpu_seconds_total", "User and system CPU time.").add(&[], cpu.as_secs_f64());

    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let bytes = |name| number_after(&status, name).map(|kib| kib * 1024.0);
    let open_files = fs::read_dir("/proc/self/fd").ok().map(|files| files.count() as f64);
    let most_files = getrlimit(Resource::Nofile).current.map(|most| most as f64);
    for (name, help, value) in [
        ("process_resident_memory_bytes", "Resident memory.", bytes("VmRSS:")),
        ("process_virtual_memory_bytes", "Address space, mostly reserved for instances.", bytes("VmSize:")),
        ("process_threads", "Threads.", number_after(&status, "Threads:")),
        ("process_open_fds", "Open file descriptors.", open_files),
        ("process_max_fds", "The limit on open file descriptors.", most_files),
        ("process_start_time_seconds", "When the process began, in Unix time.", start_time()),
    ] {
        value.into_iter().for_each(|value| page.gauge(name, help).add(&[], value));
    }
}

fn start_time() -> Option<f64> {
    let boot = number_after(&fs::read_to_string("/proc/stat").ok()?, "btime")?;
    // Counted from the end of the program's name, which may hold spaces.
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    let ticks: f64 = stat.rsplit_once(')')?.1.split_whitespace().nth(19)?.parse().ok()?;
    Some(boot + ticks / TICKS_PER_SECOND)
}

fn number_after(text: &str, name: &str) -> Option<f64> {
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}
