//! Randomness that a failing test can repeat.

/// `CAPSTAN_TEST_SEED`, or a random seed. It is printed, so that a failure shows it.
pub fn seed() -> u64 {
    let given = std::env::var("CAPSTAN_TEST_SEED");
    let seed =
        given.map_or_else(|_| fastrand::u64(..), |it| it.parse().expect("CAPSTAN_TEST_SEED is a number"));
    println!("CAPSTAN_TEST_SEED={seed}");
    seed
}
