//! A cluster in memory, for `capstan try`.
