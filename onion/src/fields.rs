//! Reading header fields.

use hyper::HeaderMap;
use hyper::header::AsHeaderName;

/// The field's first value, or nothing.
pub(crate) fn text(headers: &HeaderMap, name: impl AsHeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// The members of a list, from all of its lines.
pub(crate) fn members(headers: &HeaderMap, name: impl AsHeaderName) -> impl Iterator<Item = &str> {
    let lines = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    lines.flat_map(|line| line.split(',')).map(str::trim)
}

/// Whether `member` is `token`, with or without parameters.
pub(crate) fn is(member: &str, token: &str) -> bool {
    member.split(';').next().is_some_and(|name| name.trim().eq_ignore_ascii_case(token))
}

pub(crate) fn lists(headers: &HeaderMap, name: impl AsHeaderName, token: &str) -> bool {
    members(headers, name).any(|member| is(member, token))
}
