//! Dummy objects, and the noise that all padding is made of.
//!
//! A dummy's path states its size, so it needs no table that a flood of loads could empty.

use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue};
use hyper::{Response, StatusCode};
use rand::Rng;

use crate::{Body, whole};

/// A request draws no more from a dummy than from a modest image.
pub(crate) const LARGEST_DUMMY: usize = 256 << 10;
pub(crate) const FOLDER: &str = "/.mockingbird/";
/// One clear pixel. Decoders read nothing past its closing `;`.
const GIF: &[u8] =
    b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\0\0\0!\xf9\x04\x01\0\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";

/// Never the same twice, or a browser would fetch two dummies as one.
pub(crate) fn path(size: usize) -> String {
    format!("{FOLDER}{size}-{:016x}.gif", rand::random::<u64>())
}

/// `name` is what follows [`FOLDER`].
pub(crate) fn respond(name: &str) -> Response<Body> {
    let size = name.split_once('-').and_then(|(size, _)| size.parse().ok());
    let Some(size) = size.filter(|&size: &usize| size <= LARGEST_DUMMY) else {
        return crate::proxy::refusal(StatusCode::NOT_FOUND);
    };
    let mut image = GIF.to_vec();
    image.resize(size.max(GIF.len()), 0);
    rand::rng().fill_bytes(&mut image[GIF.len()..]);
    let mut response = Response::new(whole(image));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("image/gif"));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

/// Random text that ends neither a comment nor a header.
pub(crate) fn noise(length: usize) -> Vec<u8> {
    const LETTERS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let mut text = vec![0; length];
    rand::rng().fill_bytes(&mut text);
    text.iter_mut().for_each(|byte| *byte = LETTERS[usize::from(*byte % 64)]);
    text
}
