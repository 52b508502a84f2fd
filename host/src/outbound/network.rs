//! Carries out one plugin's outside calls.

use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::json;

use super::cache::Cache;
use super::call::{Call, HostKey, Put, PutDownload, Resolve, Returned, Run, Secrets, max_bytes, timeout};
use super::deadline::Deadline;
use super::dial::bare;
use super::downloads::{Downloads, Source};
use super::ssh::{Destination, Login, Script};
use super::transfers::{Order, Transfers};
use super::{Gate, http, ssh};
use crate::access::Reach;
use crate::model::Failure;

/// One plugin's connections and transfers. They end with it.
pub struct Network {
    http: http::Client,
    ssh: ssh::Client,
    transfers: Transfers,
    /// The latest grants, which bind also the passes that began under earlier ones.
    reach: Arc<Mutex<Option<Reach>>>,
}

impl Network {
    pub(super) fn new(cache: Arc<Cache>, tenant: Option<&str>) -> Self {
        let http = http::Client::default();
        let ssh = ssh::Client::new(http.dialer.clone());
        let transfers = Transfers::new(Downloads::new(cache, tenant, http.clone()), ssh.clone());
        Self { http, ssh, transfers, reach: Arc::default() }
    }

    /// Takes the plugin's grants as they are now. What was begun under others is ended.
    pub fn confine(&self, reach: Reach) {
        if self.reach.lock().replace(reach.clone()).is_some_and(|earlier| earlier != reach) {
            self.transfers.clear();
            self.http.close_idle();
            self.ssh.close_idle();
        }
    }

    /// `body` is a request's body, a command's input or a file's content. At most `most` bytes come back.
    pub async fn call(
        &self,
        (call, body): (&Call, Bytes),
        secrets: &Secrets<'_>,
        gate: impl Fn() -> Result<Reach, Failure> + Send + Sync + 'static,
        most: u64,
    ) -> Result<Returned, Failure> {
        let latest = self.reach.clone();
        let gate = move || gate().map(|granted| latest.lock().clone().unwrap_or(granted));
        match call {
            Call::Send(request) => self.http.exchange((request, body), secrets, &gate, most).await,
            Call::Resolve(request) => self.resolve(request, &gate).await,
            Call::HostKey(HostKey { host, port, timeout_ms }) => {
                let key =
                    self.ssh.host_key((host, *port), &gate, Deadline::after(timeout(*timeout_ms))).await?;
                Ok(Returned::new(&json!({"key": key})))
            }
            Call::Run(Run { machine, command, sudo, timeout_ms, max_bytes: stated }) => {
                let script = Script { text: command, sudo: *sudo, most_output: max_bytes(*stated, most) };
                let (login, deadline) =
                    (Login::new(machine, secrets)?, Deadline::after(timeout(*timeout_ms)));
                Ok(self.ssh.run(&login, script, &body[..], &gate, deadline).await?.into())
            }
            Call::Put(Put { machine, path, mode, sudo, timeout_ms }) => {
                let file = Destination::new(Login::new(machine, secrets)?, path, *mode, *sudo)?;
                self.ssh.put(&file, &body, &gate, Deadline::after(timeout(*timeout_ms))).await?;
                Ok(Returned::default())
            }
            Call::Download(request) => {
                let order = Order { source: Source::new(&request.url, &request.sha256)?, destination: None };
                self.transfers.poll(order, Arc::new(gate)).await
            }
            Call::PutDownload(PutDownload { machine, url, sha256, path, mode, sudo }) => {
                let destination = Some(Destination::new(Login::new(machine, secrets)?, path, *mode, *sudo)?);
                self.transfers
                    .poll(Order { source: Source::new(url, sha256)?, destination }, Arc::new(gate))
                    .await
            }
        }
    }

    async fn resolve(
        &self,
        Resolve { name, timeout_ms }: &Resolve,
        gate: &Gate<'_>,
    ) -> Result<Returned, Failure> {
        let reach = gate()?;
        if bare(name).parse::<IpAddr>().is_err() {
            reach.check_name(name, None)?;
        }
        let lookup = self.http.dialer.resolve(name);
        let addresses =
            Deadline::after(timeout(*timeout_ms)).bound(&format!("the lookup of {name}"), lookup).await?;
        Ok(Returned::new(&json!({"addresses": addresses})))
    }
}
