//! The `http` and `ssh` interfaces.
