//! The HTTP port, for Prometheus and for load balancers' checks. It runs on no shard thread.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue, WWW_AUTHENTICATE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use crate::drain::Phase;
use crate::metrics::Metrics;
use crate::server::Server;
use crate::transport;

const MAX_CONNECTIONS: usize = 256;
const MAX_HEADER_BYTES: usize = 16 * 1024;
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) async fn serve(listener: TcpListener, metrics: Arc<Metrics>, server: Arc<Server>) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let (stream, metrics) = (transport::accept(&listener).await, metrics.clone());
        let server = server.clone();
        tokio::spawn(async move {
            let service = service_fn(|request| {
                let response = respond(request, &metrics, &server);
                async { Ok::<_, Infallible>(response.await) }
            });
            let mut builder = http1::Builder::new();
            builder
                .timer(TokioTimer::new())
                .header_read_timeout(HEADER_TIMEOUT)
                .max_buf_size(MAX_HEADER_BYTES);
            if let Err(error) = builder.serve_connection(TokioIo::new(stream), service).await {
                tracing::debug!("an HTTP connection failed: {error}");
            }
            drop(place);
        });
    }
}

async fn respond<B>(request: Request<B>, metrics: &Metrics, server: &Server) -> Response<String> {
    let authorization = request.headers().get(AUTHORIZATION).map(HeaderValue::as_bytes);
    let query = request.uri().query().unwrap_or_default();
    let (status, body) = match request.uri().path() {
        "/metrics" if metrics.admits(authorization) => (StatusCode::OK, metrics.scrape().await),
        // Asking after a tenant could confirm a guess at its name.
        "/readyz" if query.is_empty() || metrics.admits(authorization) => readiness(server, query),
        "/metrics" | "/readyz" => {
            (StatusCode::UNAUTHORIZED, "the bearer token (metrics-token) is missing or wrong\n".into())
        }
        "/healthz" => (StatusCode::OK, "ok\n".into()),
        _ => (StatusCode::NOT_FOUND, "not found\n".into()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    if status == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"));
    response
}

/// Whether the daemon should get traffic or, with `primary=NAME`, that tenant's writes.
fn readiness(server: &Server, query: &str) -> (StatusCode, String) {
    server.drain.note_readiness_check();
    let objection = match query.strip_prefix("primary=") {
        None if !query.is_empty() => return (StatusCode::BAD_REQUEST, "expected ?primary=TENANT\n".into()),
        _ if server.drain.has_reached(Phase::Unready) => Some("draining"),
        None => server.persistence.unreadiness().or_else(|| {
            server
                .replication
                .all()
                .iter()
                .any(|replicator| replicator.is_in_first_copy())
                .then_some("copying")
        }),
        // One answer for every reason, so that a replica looks like no tenant at all.
        Some(name) => (!takes_writes(server, name)).then_some("not primary"),
    };
    match objection {
        None => (StatusCode::OK, "ok\n".into()),
        Some(reason) => (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n")),
    }
}

fn takes_writes(server: &Server, name: &str) -> bool {
    let declared = server
        .roster()
        .member(name)
        .filter(|member| member.origin.is_some())
        .map(|member| member.tenant.clone());
    let loaded = declared.filter(|tenant| tenant.unavailable().is_none());
    loaded.and_then(|tenant| server.replication.of(&tenant)).is_some_and(|replicator| replicator.is_primary())
}
