//! The files that a bundle is published as. `public/` holds them and `serve` answers with them.

use std::collections::BTreeMap;
use std::io;

use bytes::Bytes;
use mockingbird_client::Bundle;
use mockingbird_schema::{
    Bursts, Digest, Epoch, Level, Manifest, Pace, References, Site, Unverified, WalkRules, delta,
};
use serde::Serialize;

use crate::status::Status;

pub(crate) const ARCHIVE: &str = "v1/bundles/";
pub(crate) const DELTAS: &str = "v1/delta/";
pub(crate) const BINARY: &str = "application/octet-stream";
pub(crate) const JSON: &str = "application/json";
pub(crate) const HTML: &str = "text/html; charset=utf-8";

pub(crate) struct File {
    pub(crate) path: String,
    pub(crate) content_type: &'static str,
    pub(crate) bytes: Bytes,
}

/// In the order in which they may appear: a file comes after all that it points to.
pub(crate) fn files(bundle: &Bundle, earlier: Vec<Vec<u8>>) -> io::Result<Vec<File>> {
    let file =
        |path: &str, content_type, bytes: Bytes| File { path: path.into(), content_type, bytes };
    let latest = Bytes::copy_from_slice(bundle.bytes());
    let mut files = Vec::new();
    // The latest has a delta too, a few bytes long, which tells its holder that nothing is new.
    for bytes in [latest.clone()].into_iter().chain(earlier.into_iter().map(Bytes::from)) {
        let (digest, delta) = (Digest::of(&bytes), delta::make(&bytes, &latest)?);
        files.push(file(&format!("{ARCHIVE}{digest}"), BINARY, bytes));
        files.push(file(&format!("{DELTAS}{digest}"), "application/zstd", delta.into()));
    }
    let status = Status::as_published(bundle);
    files.extend([
        file("v1/references.json", JSON, serde_json::to_vec(&Contents::of(bundle))?.into()),
        file("v1/detector.onnx", BINARY, Bytes::copy_from_slice(bundle.detector())),
        file("v1/status", JSON, status.to_json().into()),
        file("index.html", HTML, status.to_html().into()),
        file("v1/bundle", BINARY, latest),
    ]);
    Ok(files)
}

/// A bundle's references and paces, for people and their scripts.
#[derive(Debug, Serialize)]
pub struct Contents<'a> {
    epoch: Epoch,
    paces: BTreeMap<Level, &'a Pace>,
    walk: WalkRules,
    /// The detector's classes, in order.
    classes: Vec<&'a Site>,
    references: BTreeMap<&'a Site, &'a [Bursts]>,
    open_world: &'a [Bursts],
    maxima: &'a [u32],
}

impl<'a> Contents<'a> {
    /// The contents of `bundle`.
    pub fn of(bundle: &'a Bundle) -> Self {
        Self::new(bundle.manifest(), bundle.references())
    }

    /// What `bundle` claims to hold.
    pub fn of_unverified(bundle: &'a Unverified) -> Self {
        Self::new(&bundle.manifest, &bundle.references)
    }

    fn new(manifest: &'a Manifest, references: &'a References) -> Self {
        let listings = references.listings.iter();
        Self {
            epoch: manifest.epoch,
            paces: manifest.paces.iter().map(|offer| (offer.level, &offer.pace)).collect(),
            walk: manifest.walk,
            classes: listings.clone().map(|listing| &listing.site).collect(),
            references: listings.map(|listing| (&listing.site, &listing.references[..])).collect(),
            open_world: &references.open_world,
            maxima: &references.maxima,
        }
    }
}
