//! The host's side of one instance: what it has staged, and what it has used.

use std::sync::Arc;

use bytesize::ByteSize;
use wasmtime::ResourceLimiter;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::p2::pipe::MemoryOutputPipe;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::bindings::types;
use super::cpu::Meter;
use super::{Answer, Chance, Fault, Question, World};
use crate::model::{Failure, Limits, Plan, parsed_weight};
use crate::outbound::call::Returned;

const MOST_WASI_HANDLES: usize = 1024;

pub(super) struct Instance {
    /// `None` in `describe`.
    world: Option<Arc<dyn World>>,
    pub limits: Arc<Limits>,
    pub plan: Plan,
    pub cpu: Meter,
    pub used: Usage,
    /// Standard output and error, together.
    pub output: MemoryOutputPipe,
    wasi: WasiCtx,
    handles: ResourceTable,
}

#[derive(Default)]
pub(super) struct Usage {
    calls: u64,
    pub memory: u64,
    table_elements: usize,
    pub read: u64,
    pub plan: u64,
    pub log: u64,
}

/// Adds to a tally of bytes.
pub(super) fn spend(used: &mut u64, bytes: usize, name: &'static str, limit: ByteSize) -> Result<(), Fault> {
    *used = used.saturating_add(bytes as u64);
    if *used > limit.as_u64() { Err(Fault::size_limit(name, limit)) } else { Ok(()) }
}

impl Instance {
    pub fn new(world: Option<Arc<dyn World>>, limits: Arc<Limits>) -> Self {
        // One byte more than allowed, so that a full pipe shows a flood.
        let output = MemoryOutputPipe::new((limits.log_size.as_u64() as usize).saturating_add(1));
        let wasi = super::wasi::context(
            world.as_ref().map_or_else(Chance::default, |world| world.chance()),
            &output,
        );
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(MOST_WASI_HANDLES);
        Self {
            world,
            limits,
            plan: Plan::new(),
            cpu: Meter::default(),
            used: Usage::default(),
            output,
            wasi,
            handles,
        }
    }

    /// Every import starts here.
    pub fn enter(&mut self) -> Result<Arc<dyn World>, Fault> {
        self.used.calls += 1;
        if self.used.calls > self.limits.host_calls {
            return Err(Fault::limit("hostCalls", self.limits.host_calls));
        }
        self.world.clone().ok_or(Fault::NoWorld)
    }

    /// What the host keeps for a guest counts as the guest's memory.
    pub fn hold(&mut self, bytes: usize) -> Result<(), Fault> {
        spend(&mut self.used.memory, bytes, "memory", self.limits.memory)
    }

    /// Puts a question to the world, and pays for it. It is kept for a recording.
    pub async fn ask(&mut self, call: &str, request: Vec<u8>) -> Result<(Arc<Question>, Answer), Fault> {
        self.ask_with(call, request, Vec::new()).await
    }

    /// What goes out and what comes back are both kept, so both count as memory.
    pub async fn call_outside(
        &mut self,
        call: &str,
        request: Vec<u8>,
        body: Vec<u8>,
    ) -> wasmtime::Result<Result<Returned, types::Error>> {
        match self.ask_with(call, request, body).await?.1 {
            Answer::Outside(returned) => {
                spend(&mut self.used.read, returned.size(), "readSize", self.limits.read_size)?;
                self.hold(returned.size())?;
                Ok(Ok(returned))
            }
            Answer::Withheld => Ok(Err(Failure::unavailable("a dry run makes no outside call").into())),
            other => refusal(other),
        }
    }

    async fn ask_with(
        &mut self,
        call: &str,
        request: Vec<u8>,
        body: Vec<u8>,
    ) -> Result<(Arc<Question>, Answer), Fault> {
        let world = self.enter()?;
        self.hold(parsed_weight(&request) + body.len())?;
        let question = Arc::new(Question::parse(call, request, body.into())?);
        self.hold(question.fields_weight())?;
        // The pass may end before the answer comes.
        question.outside().inspect(|call| call.guard(world.redactor()));
        let (answer, time) = world.ask(&question).await;
        self.cpu.charge(time);
        if self.cpu.used() > self.limits.cpu_time {
            return Err(Fault::limit("cpuTime", self.limits.cpu_time));
        }
        answer.guard(&question, world.redactor());
        Ok((question, answer))
    }
}

impl types::Host for Instance {}

/// What a guest gets for an answer that is not the one that its call returns.
pub(super) fn refusal<T>(answer: Answer) -> wasmtime::Result<Result<T, types::Error>> {
    match answer {
        Answer::Error(failure) => Ok(Err(failure.into())),
        _ => Err(wasmtime::format_err!("a recorded answer does not fit its question")),
    }
}

impl From<Failure> for types::Error {
    fn from(failure: Failure) -> Self {
        Self { code: failure.code.as_str().to_owned(), message: failure.message }
    }
}

impl WasiView for Instance {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.handles }
    }
}

/// Limits hold for all of a component's memories and tables together. Going over one is a trap, so
/// that the error names the limit and not whatever the guest's allocator does next.
impl ResourceLimiter for Instance {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.hold(desired.saturating_sub(current))?;
        Ok(true)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.used.table_elements = self.used.table_elements.saturating_add(desired.saturating_sub(current));
        if self.used.table_elements > self.limits.table_elements {
            return Err(Fault::limit("tableElements", self.limits.table_elements).into());
        }
        Ok(true)
    }
}
