//! A plugin author's way: `new`, the examples, and installing.
