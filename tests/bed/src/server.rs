//! A web server for a test's stand-ins.

use std::error::Error;
use std::net::Ipv4Addr;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

/// Serves HTTP/1.1 on loopback. Dropping it closes its port and its connections.
pub struct Server {
    pub port: u16,
    /// Without a path.
    pub url: String,
    _task: JoinSet<()>,
}

impl Server {
    /// `answer` gets each request once its whole body has come.
    pub async fn start<Answer, B>(
        tls: Option<ServerConfig>,
        answer: impl Fn(Request<Bytes>) -> Answer + Send + Sync + 'static,
    ) -> Self
    where
        Answer: Future<Output = Response<B>> + Send + 'static,
        B: Body<Data = Bytes> + Send + 'static,
        B::Error: Error + Send + Sync,
    {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.expect("listening on loopback");
        let address = listener.local_addr().expect("a listener has an address");
        let url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
        let (tls, answer) = (tls.map(|config| TlsAcceptor::from(Arc::new(config))), Arc::new(answer));
        let service = service_fn(move |request: Request<Incoming>| {
            let (answer, (head, body)) = (answer.clone(), request.into_parts());
            async move {
                let body = body.collect().await?.to_bytes();
                Ok::<_, hyper::Error>(answer(Request::from_parts(head, body)).await)
            }
        });
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut connections = JoinSet::<anyhow::Result<()>>::new();
            while let Ok((socket, _)) = listener.accept().await {
                let (tls, service, http) = (tls.clone(), service.clone(), http1::Builder::new());
                connections.spawn(async move {
                    socket.set_nodelay(true)?;
                    match tls {
                        Some(tls) => {
                            http.serve_connection(TokioIo::new(tls.accept(socket).await?), service).await?
                        }
                        None => http.serve_connection(TokioIo::new(socket), service).await?,
                    }
                    Ok(())
                });
            }
        });
        Self { port: address.port(), url, _task: task }
    }
}
