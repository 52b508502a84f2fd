//! A plugin author's way: `new`, the examples, and installing.

mod examples;
mod new;
mod project;
mod rust;
mod system;
