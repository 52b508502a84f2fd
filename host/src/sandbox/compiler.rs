//! Compiles in a child process, because nothing else bounds the time and memory that it takes.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use bytesize::ByteSize;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::Mutex;
use tokio::task::block_in_place;
use tracing::info;
use wasmparser::{CanonicalFunction, Parser, Payload};
use wasmtime::Engine;
use wasmtime::component::Component;

use super::engine::code_config;
use super::machine_code::MachineCode;
use super::{Allowance, Sandbox};
use crate::model::Limits;
use crate::telemetry::shorten;

const MAGIC: &[u8] = b"\0asm";
const CORE_MODULE: &[u8] = b"\0asm\x01\0\0\0";

#[derive(Debug, thiserror::Error)]
pub enum CompileError {
    #[error("it is empty")]
    Empty,
    #[error("it is not WebAssembly")]
    NotWasm,
    #[error("it is a core WebAssembly module, not a component; build it for wasm32-wasip2")]
    CoreModule,
    #[error("it is truncated or otherwise not a valid component: {0}")]
    Invalid(String),
    #[error("compiling it exceeded limits.compileTime ({0:?})")]
    TooSlow(Duration),
    #[error("compiling it needs more of quota.compileTime than the namespace has left for this hour")]
    OverQuota,
    #[error("it makes resources of its own, whose handles nothing bounds; only the operator may run it")]
    OwnResources,
    #[error("compiling it exceeded limits.compileMemory ({limit}), or crashed: {detail}")]
    Died { limit: ByteSize, detail: String },
    #[error("cannot run the compiler or store its output")]
    Io(#[from] io::Error),
    #[error("it needs more memories, tables or modules than an instance may have: {0:#}")]
    Unloadable(wasmtime::Error),
}

pub(super) struct Compiler {
    program: PathBuf,
    cache: MachineCode,
    /// One child at a time: each uses every processor, and the memory limit is per child.
    operator_turn: Mutex<()>,
    /// Apart, so that the operator never waits for a tenant.
    tenants_turn: Mutex<()>,
}

impl Sandbox {
    /// Whether one of the operator's plugins is being compiled.
    pub fn is_compiling(&self) -> bool {
        self.compiler.operator_turn.try_lock().is_err()
    }

    /// `name` is for the log.
    pub async fn compile(&self, name: &str, wasm: &[u8], limits: &Limits) -> Result<Component, CompileError> {
        match wasm {
            [] => return Err(CompileError::Empty),
            _ if wasm.starts_with(CORE_MODULE) => return Err(CompileError::CoreModule),
            _ if !wasm.starts_with(MAGIC) => return Err(CompileError::NotWasm),
            _ => {}
        }
        let Compiler { program, cache, operator_turn, tenants_turn } = &self.compiler;
        // Hashing and mapping take milliseconds, in which this thread could be running passes.
        let entry = block_in_place(|| cache.entry(wasm));
        if let Some(component) = block_in_place(|| entry.load(&self.engine)) {
            return Ok(component);
        }
        let payer = Allowance::current();
        let _turns = match &payer {
            Some(payer) => (Some(payer.compile_turn.lock().await), tenants_turn.lock().await),
            None => (None, operator_turn.lock().await),
        };
        if let Some(component) = block_in_place(|| entry.load(&self.engine)) {
            return Ok(component);
        }
        let mut limits = limits.clone();
        let left = payer.as_ref().map(|payer| payer.compile_time_left().ok_or(CompileError::OverQuota));
        let cut = left.transpose()?.filter(|left| *left < limits.compile_time);
        limits.compile_time = cut.unwrap_or(limits.compile_time);

        info!(plugin = name, size = ByteSize(wasm.len() as u64).to_string(), "compiling");
        let began = Instant::now();
        let output = entry.begin()?;
        let _bill = payer.as_deref().map(|payer| Bill { payer, began });
        match run_child(program, wasm, output.reopen()?.into(), &limits).await {
            Err(CompileError::TooSlow(_)) if cut.is_some() => return Err(CompileError::OverQuota),
            result => result?,
        }
        info!(plugin = name, took = ?began.elapsed(), "compiled");
        block_in_place(|| entry.commit(output, &self.engine))?.map_err(CompileError::Unloadable)
    }
}

/// Paid when it is dropped, so that a compile that is cancelled counts too.
struct Bill<'a> {
    payer: &'a Allowance,
    began: Instant,
}

impl Drop for Bill<'_> {
    fn drop(&mut self) {
        self.payer.spend_compile_time(self.began.elapsed());
    }
}

/// Wasmtime keeps a component's own handles in host memory, and has no limit for them.
pub fn check_handles_are_bounded(wasm: &[u8]) -> Result<(), CompileError> {
    let is_maker = |function| matches!(function, Ok(CanonicalFunction::ResourceNew { .. }));
    // What does not parse is the compiler's to refuse.
    let makes_resources = Parser::new(0).parse_all(wasm).map_while(Result::ok).any(|payload| match payload {
        Payload::ComponentCanonicalSection(functions) => functions.into_iter().any(is_maker),
        _ => false,
    });
    if makes_resources { Err(CompileError::OwnResources) } else { Ok(()) }
}

impl Compiler {
    pub fn new(engine: &Engine, program: PathBuf, cache_dir: Option<PathBuf>) -> anyhow::Result<Self> {
        Ok(Self {
            program,
            cache: MachineCode::open(engine, cache_dir)?,
            operator_turn: Mutex::default(),
            tenants_turn: Mutex::default(),
        })
    }
}

async fn run_child(program: &Path, wasm: &[u8], output: Stdio, limits: &Limits) -> Result<(), CompileError> {
    let mut child = Command::new(program)
        .args([
            "compile",
            &limits.compile_memory.as_u64().to_string(),
            &limits.compile_time.as_secs().to_string(),
        ])
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(output)
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let finished = async {
        if let Some(mut input) = child.stdin.take() {
            // If it dies early, its status says more than the broken pipe does.
            let _ = input.write_all(wasm).await;
        }
        child.wait_with_output().await
    };
    let timeout = tokio::time::timeout(limits.compile_time, finished);
    let result = timeout.await.map_err(|_| CompileError::TooSlow(limits.compile_time))??;
    let said = String::from_utf8_lossy(&result.stderr);
    match said.split_once(REJECTED) {
        _ if result.status.success() => Ok(()),
        Some((_, cause)) if !cause.contains("out of memory") => {
            Err(CompileError::Invalid(shorten(cause.trim(), 512)))
        }
        _ => {
            let detail = format!("{}: {}", result.status, shorten(said.trim(), 256));
            Err(CompileError::Died { limit: limits.compile_memory, detail })
        }
    }
}

/// Marks the child's verdict on its input, as opposed to its own failure.
const REJECTED: &str = "rejected: ";

/// The child's side: a component on standard input, machine code on standard output.
pub fn serve_compile(memory_bytes: u64, seconds: u64) -> anyhow::Result<()> {
    // The parent keeps the time. This is for a child whose parent was killed.
    let processors = std::thread::available_parallelism().map_or(1, |count| count.get() as u64);
    lower_limit(Resource::Cpu, seconds.saturating_add(1).saturating_mul(processors))?;
    lower_limit(Resource::Core, 0)?;
    // Passes come first.
    let _ = rustix::process::nice(4);
    // Elsewhere this limit is refused, or leaves out what an allocator maps.
    if cfg!(target_os = "linux") {
        lower_limit(Resource::Data, memory_bytes)?;
    }

    let mut wasm = Vec::new();
    io::stdin().read_to_end(&mut wasm)?;
    let engine = Engine::new(&code_config()).map_err(|error| anyhow!("{error:#}"))?;
    let code = engine.precompile_component(&wasm).map_err(|error| anyhow!("{REJECTED}{error:#}"))?;
    io::stdout().write_all(&code)?;
    Ok(io::stdout().flush()?)
}

fn lower_limit(resource: Resource, limit: u64) -> io::Result<()> {
    let limit = Some(getrlimit(resource).current.map_or(limit, |current| current.min(limit)));
    Ok(setrlimit(resource, Rlimit { current: limit, maximum: limit })?)
}
