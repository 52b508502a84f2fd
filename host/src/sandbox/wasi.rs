//! WASI: clocks and randomness that follow from a [`Chance`], captured output, and nothing else.

use std::cell::Cell;
use std::time::Duration;

use chacha20::ChaCha20Rng;
use chacha20::rand_core::{Rng, SeedableRng};
use wasmtime_wasi::p2::pipe::MemoryOutputPipe;
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, WasiCtx};

use super::Chance;

const MOST_RANDOM_BYTES: u64 = 1 << 20;
const STEP_NANOSECONDS: u64 = 1_000_000;

/// Recordings depend on the generator and on its streams. They must never change.
pub(super) fn context(chance: Chance, output: &MemoryOutputPipe) -> WasiCtx {
    let stream = |number| {
        let mut random = ChaCha20Rng::from_seed(chance.seed);
        random.set_stream(number);
        random
    };
    WasiCtx::builder()
        .stdout(output.clone())
        .stderr(output.clone())
        .wall_clock(StillClock(chance.time.as_duration().try_into().unwrap_or_default()))
        .monotonic_clock(SteppingClock::default())
        .secure_random(stream(0))
        .insecure_random(stream(1))
        .insecure_random_seed(stream(2).next_u64().into())
        .max_random_size(MOST_RANDOM_BYTES)
        .allow_tcp(false)
        .allow_udp(false)
        .allow_ip_name_lookup(false)
        .build()
}

struct StillClock(Duration);

impl HostWallClock for StillClock {
    fn resolution(&self) -> Duration {
        Duration::from_nanos(1)
    }

    fn now(&self) -> Duration {
        self.0
    }
}

/// It has to move, or a guest that waits for a deadline would never get there.
#[derive(Default)]
struct SteppingClock(Cell<u64>);

impl HostMonotonicClock for SteppingClock {
    fn resolution(&self) -> u64 {
        STEP_NANOSECONDS
    }

    fn now(&self) -> u64 {
        self.0.update(|now| now.saturating_add(STEP_NANOSECONDS));
        self.0.get()
    }
}
