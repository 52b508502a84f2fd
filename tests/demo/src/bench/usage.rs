//! What a process has used, from Linux's `/proc`.

use std::time::Duration;

fn read(pid: u32, file: &str) -> String {
    std::fs::read_to_string(format!("/proc/{pid}/{file}")).expect("the benchmarks need Linux's /proc")
}

pub fn resident_mib(pid: u32) -> f64 {
    let status = read(pid, "status");
    let kib =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB")?.parse().ok());
    kib.map(|kib: f64| kib / 1024.0).expect("a running process has a size")
}

pub fn cpu_time(pid: u32) -> Duration {
    let stat = read(pid, "stat");
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    // User and system time, in hundredths of a second.
    Duration::from_millis(
        10 * fields.skip(11).take(2).filter_map(|ticks| ticks.parse::<u64>().ok()).sum::<u64>(),
    )
}
