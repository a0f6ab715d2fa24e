//! One file as a response, with conditions and ranges by RFC 9110 and caching by RFC 9111.

use std::ops::{Bound, Range};

use bytes::Bytes;
use headers::{ETag, HeaderMapExt, IfMatch, IfNoneMatch, IfRange};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Response, StatusCode};
use mockingbird_schema::Digest;

use crate::catalog::{ARCHIVE, File};

const TEXT: &str = "text/plain; charset=utf-8";

/// A file with its headers made ahead of time.
pub(super) struct Resource {
    bytes: Bytes,
    etag: HeaderValue,
    content_type: &'static str,
    cache_control: &'static str,
}

impl Resource {
    pub(super) fn new(digest: Digest, file: File) -> Self {
        let etag = HeaderValue::try_from(format!("\"{digest}\""))
            .unwrap_or(HeaderValue::from_static("\"\""));
        let by_hash = file.path.starts_with(ARCHIVE);
        let cache_control =
            if by_hash { "public, max-age=31536000, immutable" } else { "public, max-age=60" };
        Self { bytes: file.bytes, etag, content_type: file.content_type, cache_control }
    }

    /// Preconditions in the order of RFC 9110, section 13.2.2.
    pub(super) fn respond(&self, request: &Parts) -> Response<Bytes> {
        let asked = &request.headers;
        let etag = || self.etag.to_str().ok()?.parse::<ETag>().ok();
        if asked
            .typed_get::<IfMatch>()
            .is_some_and(|wanted| !etag().is_some_and(|etag| wanted.precondition_passes(&etag)))
        {
            return text(StatusCode::PRECONDITION_FAILED, "If-Match names another version\n");
        }
        let unchanged = asked.get(header::IF_NONE_MATCH).is_some_and(|held| {
            held == self.etag
                || asked
                    .typed_get::<IfNoneMatch>()
                    .zip(etag())
                    .is_some_and(|(held, etag)| !held.precondition_passes(&etag))
        });
        let mut response = Response::new(Bytes::new());
        let headers = response.headers_mut();
        headers.insert(header::ETAG, self.etag.clone());
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static(self.cache_control));
        if unchanged {
            *response.status_mut() = StatusCode::NOT_MODIFIED;
            return response;
        }
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(self.content_type));
        headers.insert(header::ACCEPT_RANGES, HeaderValue::from_static("bytes"));

        let length = self.bytes.len();
        let same_version = || {
            !asked.contains_key(header::IF_RANGE)
                || asked
                    .typed_get::<IfRange>()
                    .is_some_and(|held| !held.is_modified(etag().as_ref(), None))
        };
        match wanted_range(asked, length)
            .filter(|_| request.method == Method::GET && same_version())
        {
            None => *response.body_mut() = self.bytes.clone(),
            Some(range) if range.is_empty() => {
                response = text(StatusCode::RANGE_NOT_SATISFIABLE, "the range is past the end\n");
                response
                    .headers_mut()
                    .typed_insert(headers::ContentRange::unsatisfied_bytes(length as u64));
            }
            Some(range) => {
                if let Ok(part) = headers::ContentRange::bytes(
                    range.start as u64..range.end as u64,
                    length as u64,
                ) {
                    headers.typed_insert(part);
                }
                *response.status_mut() = StatusCode::PARTIAL_CONTENT;
                *response.body_mut() = self.bytes.slice(range);
            }
        }
        response
    }
}

/// The one range that is asked for, cut to the file. A server may ignore several, and this does.
fn wanted_range(asked: &HeaderMap, length: usize) -> Option<Range<usize>> {
    let header = asked.typed_get::<headers::Range>()?;
    let mut ranges = header.satisfiable_ranges(length as u64);
    let (Some((Bound::Included(first), last)), None) = (ranges.next(), ranges.next()) else {
        return None;
    };
    let end = match last {
        Bound::Included(last) if last < first => return None,
        Bound::Included(last) => last.saturating_add(1).min(length as u64),
        _ => length as u64,
    };
    Some(first.min(end) as usize..end as usize)
}

pub(super) fn text(status: StatusCode, body: impl Into<Bytes>) -> Response<Bytes> {
    live(status, TEXT, body)
}

pub(super) fn live(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<Bytes>,
) -> Response<Bytes> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
