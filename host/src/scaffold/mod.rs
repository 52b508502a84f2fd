//! The files of a new plugin, for `capstan new`.
