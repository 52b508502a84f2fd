use include_dir::{Dir, include_dir};

/// What `capstan new` copies. It is here, so that a change to the SDK does not rebuild the library.
static EMBEDDED: Dir = include_dir!("$CARGO_MANIFEST_DIR/embedded");

fn main() -> std::process::ExitCode {
    capstan::main(&EMBEDDED)
}
