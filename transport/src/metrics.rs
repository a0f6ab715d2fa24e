//! Serves a bridge's metrics over HTTP, at any path.

use hyper::Response;
use hyper::header::CONTENT_TYPE;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use mockingbird_plumbing::PATIENCE;
use tokio::net::TcpListener;
use tokio::time::timeout;

use crate::{BridgeStatus, Parent, process};

pub(crate) async fn serve(
    listener: Option<TcpListener>,
    status: impl Fn() -> BridgeStatus,
    parent: &Parent,
) -> ! {
    let Some(listener) = listener else { std::future::pending::<!>().await };
    let handle = |(connection, _)| {
        let status = status();
        let answer = service_fn(move |_| async move {
            Response::builder()
                .header(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")
                .body(status.metrics())
        });
        let served = http1::Builder::new()
            .keep_alive(false)
            .serve_connection(TokioIo::new(connection), answer);
        async move { drop(timeout(PATIENCE, served).await) }
    };
    process::serve(|| listener.accept(), handle, parent).await
}
