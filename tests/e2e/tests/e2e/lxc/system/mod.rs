//! Against a real LXD daemon.

mod bed;
