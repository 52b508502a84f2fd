//! Outside calls, answered by the test's handlers.

use std::net::IpAddr;

use super::calls::{Call, Reply, check_url};
use super::imports::Imports;
use crate::http::{Identity, Request, Response, Trust, shown};
use crate::ssh::{Command, Download, File, Machine, Output, Progress};
use crate::{Credential, Error, Result, code};

const DEFAULT_MAX_BYTES: usize = 4 << 20;

type Handler<Question, Answer> = Option<Box<dyn FnMut(&Question) -> Result<Answer>>>;

/// Kept apart from the world, so that a handler may hold a cluster and change it.
#[derive(Default)]
pub(super) struct Handlers {
    pub(super) http: Handler<Request, Response>,
    pub(super) resolve: Handler<str, Vec<IpAddr>>,
    pub(super) ssh: Handler<Call, Reply>,
}

impl Imports {
    pub(crate) fn send(&self, request: &Request) -> Result<Response> {
        check_url(&request.url)?;
        let request = Request {
            identity: self.identity(request.identity.as_ref())?,
            trust: match &request.trust {
                Some(Trust::Ca(roots)) => self.credential(Some(roots))?.map(Trust::Ca),
                Some(Trust::Pin(pins)) => self.credential(Some(pins))?.map(Trust::Pin),
                other => other.clone(),
            },
            ..request.clone()
        };
        let call = format!("{} {}", request.method, shown(&request.url));
        let response = self.ask(&mut self.handlers.borrow_mut().http, "on_http", call, &request)?;
        if response.body.len() > request.max_bytes.unwrap_or(DEFAULT_MAX_BYTES) {
            Err(Error::new(code::TOO_LARGE, "the response is over its limit"))
        } else if !response.complete && !request.partial {
            Err(Error::new(code::TIMEOUT, "the response did not end in time"))
        } else {
            Ok(response)
        }
    }

    pub(crate) fn resolve(&self, name: &str) -> Result<Vec<IpAddr>> {
        if let Ok(address) = name.parse() {
            return Ok(vec![address]);
        }
        self.ask(&mut self.handlers.borrow_mut().resolve, "on_resolve", format!("resolve {name}"), name)
    }

    pub(crate) fn host_key(&self, host: &str, port: u16) -> Result<String> {
        match self.ssh(Call::HostKey { host: host.into(), port })? {
            Reply::HostKey(key) => Ok(key),
            other => mismatch("host-key", &other),
        }
    }

    pub(crate) fn run(&self, machine: &Machine, command: &Command) -> Result<Output> {
        let mut output =
            match self.ssh(Call::Run { machine: self.login(machine)?, command: command.clone() })? {
                Reply::Output(output) => output,
                other => mismatch("run", &other),
            };
        for stream in [&mut output.stdout, &mut output.stderr] {
            let excess = stream.len().saturating_sub(command.max_bytes.unwrap_or(DEFAULT_MAX_BYTES));
            output.truncated |= stream.drain(..excess).len() > 0;
        }
        Ok(output)
    }

    pub(crate) fn put(&self, machine: &Machine, file: &File, content: &[u8]) -> Result<()> {
        let (machine, file) = (self.login(machine)?, file.clone());
        match self.ssh(Call::Put { machine, file, content: content.into() })? {
            Reply::Done => Ok(()),
            other => mismatch("put", &other),
        }
    }

    pub(crate) fn download(&self, download: &Download) -> Result<Progress> {
        self.progress(Call::Download { download: download.clone() })
    }

    pub(crate) fn put_download(
        &self,
        machine: &Machine,
        download: &Download,
        file: &File,
    ) -> Result<Progress> {
        let machine = self.login(machine)?;
        self.progress(Call::PutDownload { machine, download: download.clone(), file: file.clone() })
    }

    fn progress(&self, call: Call) -> Result<Progress> {
        match self.ssh(call)? {
            Reply::Progress(progress) => Ok(progress),
            other => mismatch("a download", &other),
        }
    }

    fn ssh(&self, call: Call) -> Result<Reply> {
        call.check()?;
        self.ask(&mut self.handlers.borrow_mut().ssh, "on_ssh", call.to_string(), &call)
    }

    fn ask<Question: ?Sized, Answer>(
        &self,
        handler: &mut Handler<Question, Answer>,
        hook: &str,
        call: String,
        question: &Question,
    ) -> Result<Answer> {
        let no_network = || Error::new(code::DENIED, format!("the test has no TestHost::{hook} for {call}"));
        let handler = handler.as_mut().ok_or_else(no_network)?;
        self.world.borrow_mut().session.begin_outside_call(call)?;
        handler(question)
    }

    fn login(&self, machine: &Machine) -> Result<Machine> {
        Ok(Machine {
            private_key: self.credential(machine.private_key.as_ref())?,
            passphrase: self.credential(machine.passphrase.as_ref())?,
            password: self.credential(machine.password.as_ref())?,
            ..machine.clone()
        })
    }

    fn identity(&self, identity: Option<&Identity>) -> Result<Option<Identity>> {
        let Some(Identity { certificate, key }) = identity else { return Ok(None) };
        match (self.credential(Some(certificate))?, self.credential(Some(key))?) {
            (Some(certificate), Some(key)) => Ok(Some(Identity { certificate, key })),
            (None, None) => Ok(None),
            _ => Err(Error::invalid("a TLS identity needs both a certificate and a key")),
        }
    }

    fn credential(&self, credential: Option<&Credential>) -> Result<Option<Credential>> {
        credential.map_or(Ok(None), |credential| self.world.borrow_mut().credential(credential))
    }
}

fn mismatch(call: &str, reply: &Reply) -> ! {
    panic!("on_ssh answered {call} with {reply:?}")
}
