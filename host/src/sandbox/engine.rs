//! The one wasmtime engine, and what all guests share.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use tracing::warn;
use wasmtime::component::{HasSelf, Linker};
use wasmtime::{Config, Engine, PoolingAllocationConfig};

use super::bindings::Plugin;
use super::compiler::Compiler;
use super::cpu::Processors;
use super::instance::Instance;

/// How many passes of the operator's plugins can run at once. A slot reserves address space, not memory.
pub const INSTANCES: usize = 128;
/// The same for all tenants together.
pub const TENANT_INSTANCES: usize = 64;
/// For shadow runs and `describe`: the operator's, and as many again for all tenants.
pub(super) const SPARE_INSTANCES: usize = 32;

// Room for what componentize-py makes: one memory, and a core module per shared library.
const MEMORIES_EACH: u32 = 2;
const TABLES_EACH: u32 = 8;
const MODULES_EACH: u32 = 256;
const MOST_TABLE_ELEMENTS: usize = 200_000;

pub struct Sandbox {
    pub(super) engine: Engine,
    pub(super) linker: Linker<Instance>,
    pub(super) processors: Processors,
    pub(super) compiler: Compiler,
}

impl Sandbox {
    /// `program` is run as `program compile`, and must then call [`super::serve_compile`].
    pub fn new(program: PathBuf, cache_dir: Option<PathBuf>) -> anyhow::Result<Self> {
        let engine = Engine::new(code_config().allocation_strategy(pool())).or_else(|error| {
            // The pool reserves 2 TiB of address space, which a ulimit or a 39-bit kernel refuses.
            warn!(error = format!("{error:#}"), "cannot pool instances, so passes will be slower");
            Engine::new(&code_config())
        });
        let engine = engine.map_err(describe)?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker).map_err(describe)?;
        Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |instance| instance).map_err(describe)?;
        let (processors, compiler) = (Processors::new(&engine)?, Compiler::new(&engine, program, cache_dir)?);
        Ok(Self { engine, linker, processors, compiler })
    }
}

fn describe(error: wasmtime::Error) -> anyhow::Error {
    anyhow::anyhow!("cannot set up the WebAssembly engine: {error:#}")
}

/// The settings that shape machine code, which the compiling process must share.
pub(super) fn code_config() -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true).wasm_backtrace_max_frames(NonZeroUsize::new(32));
    // Only a native debugger reads these tables, and registering them pages them in.
    config.native_unwind_info(false);
    // A recording must replay to the same bytes on another processor.
    config.cranelift_nan_canonicalization(true).relaxed_simd_deterministic(true);
    config
}

fn pool() -> PoolingAllocationConfig {
    // A candidate's pass may ask the old version, in a second instance.
    let slots = 2 * (INSTANCES + TENANT_INSTANCES + SPARE_INSTANCES) as u32;
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(slots)
        .total_stacks(slots)
        .max_memories_per_component(MEMORIES_EACH)
        .total_memories(slots * MEMORIES_EACH)
        .max_tables_per_component(TABLES_EACH)
        .total_tables(slots * TABLES_EACH)
        .max_core_instances_per_component(MODULES_EACH)
        .total_core_instances(slots * MODULES_EACH)
        .max_component_instance_size(16 << 20)
        .table_elements(MOST_TABLE_ELEMENTS)
        .table_keep_resident(64 << 10)
        .max_unused_warm_slots(16);
    pool
}
