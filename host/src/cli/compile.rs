//! `capstan compile`: the child process in which the host compiles a plugin.

#[derive(clap::Args)]
pub struct Compile {
    memory_bytes: u64,
    seconds: u64,
}

impl Compile {
    pub fn run(self) -> anyhow::Result<()> {
        crate::sandbox::serve_compile(self.memory_bytes, self.seconds)
    }
}
