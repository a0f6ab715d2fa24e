//! What each path answers, on the public port and on the admin port.

use bytes::Bytes;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Response, StatusCode};

use super::metrics::OPEN_METRICS;
use super::resource::{live, text};
use super::state::State;
use crate::catalog::{HTML, JSON};

/// Answers a request, as for GET. The connection drops the body for HEAD.
pub(super) type Responder = fn(&State, &Parts) -> Response<Bytes>;

pub(super) fn public(state: &State, request: &Parts) -> Response<Bytes> {
    let response = refusal(request).unwrap_or_else(|| match request.uri.path() {
        "/" | "/index.html" => {
            let accepted =
                request.headers.get(header::ACCEPT).and_then(|accept| accept.to_str().ok());
            let mut response = if accepted.is_some_and(|types| types.contains("text/html")) {
                live(StatusCode::OK, HTML, state.status().to_html())
            } else {
                text(StatusCode::OK, state.status().to_text())
            };
            response.headers_mut().insert(header::VARY, HeaderValue::from_static("accept"));
            response
        }
        "/v1/status" => live(StatusCode::OK, JSON, state.status().to_json()),
        path => {
            let served = state.served.load();
            match served.resources.get(path) {
                Some(resource) => resource.respond(request),
                None if served.summary.is_none() && path.starts_with("/v1/") => text(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "there is no bundle yet; see /v1/status\n",
                ),
                None => text(StatusCode::NOT_FOUND, "not found; GET / lists what there is\n"),
            }
        }
    });
    state.metrics.count_response(response.status());
    response
}

pub(super) fn admin(state: &State, request: &Parts) -> Response<Bytes> {
    refusal(request).unwrap_or_else(|| {
        let status = state.status_with_causes();
        match (request.uri.path(), status.problems()) {
            ("/health", []) => text(StatusCode::OK, "ok\n"),
            ("/health", problems) => {
                text(StatusCode::SERVICE_UNAVAILABLE, problems.join("\n") + "\n")
            }
            ("/metrics", _) => live(StatusCode::OK, OPEN_METRICS, state.metrics.encode(&status)),
            _ => text(StatusCode::NOT_FOUND, "not found; there are /health and /metrics\n"),
        }
    })
}

fn refusal(request: &Parts) -> Option<Response<Bytes>> {
    if request.version == hyper::Version::HTTP_11 && !request.headers.contains_key(header::HOST) {
        return Some(text(StatusCode::BAD_REQUEST, "HTTP/1.1 needs a Host header\n"));
    }
    if request.method == Method::GET || request.method == Method::HEAD {
        return None;
    }
    let mut response = text(StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD\n");
    response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("GET, HEAD"));
    Some(response)
}
