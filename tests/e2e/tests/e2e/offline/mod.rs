//! `capstan try` and `capstan dev`.
