//! Rewrites a page as it streams: dummies in its head, and a comment of noise at its end.

use std::io::{self, Write};
use std::mem::take;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use flate2::Compression;
use flate2::write::{GzEncoder, MultiGzDecoder};
use hyper::body::{Bytes, Frame};
use lol_html::html_content::ContentType;
use lol_html::send::{Element, HtmlRewriter, Settings};
use lol_html::{MemorySettings, OutputSink, element};
use mockingbird_plumbing::lock;

use crate::plan::Plan;
use crate::{Body, BodyError, dummy, policy};

/// Dummies go before the first of these. That is ahead of a `<base>`, which could send them to
/// another host, and outside any element that would keep them from loading.
const AFTER_DUMMIES: &str =
    "base, body, frameset, link, math, noscript, script, style, svg, template";
/// A comment would show as text in one of these that is never closed.
const SHOWS_COMMENTS: &str = "plaintext, textarea, title, xmp";
/// The parser holds a tag until it ends, and an image in a `data:` URL makes a long one.
const MOST_HELD: usize = 16 << 20;
/// Higher levels take twice the time to save a few percent.
const GZIP_LEVEL: Compression = Compression::new(2);

/// A page's body, padded.
pub(crate) struct Padded {
    original: Body,
    /// `None` once the page has ended.
    rewriter: Option<Rewriter>,
}

impl Padded {
    pub(crate) fn new(original: Body, rewriter: Rewriter) -> Self {
        Self { original, rewriter: Some(rewriter) }
    }
}

impl hyper::body::Body for Padded {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let Self { original, rewriter } = &mut *self;
        let Some(running) = rewriter else { return Poll::Ready(None) };
        let bytes = match ready!(Pin::new(original).poll_frame(context)) {
            Some(frame) => Some(frame.and_then(|frame| {
                frame.data_ref().map_or(Ok(Vec::new()), |bytes| running.feed(bytes))
            })),
            None => rewriter.take().map(Rewriter::finish),
        };
        // The parser panics if it is used after an error.
        rewriter.take_if(|_| matches!(bytes, Some(Err(_))));
        Poll::Ready(bytes.map(|bytes| Ok(Frame::data(bytes?.into()))))
    }
}

pub(crate) struct Rewriter {
    gunzip: Option<MultiGzDecoder<Vec<u8>>>,
    parser: HtmlRewriter<'static, Shared>,
    shared: Shared,
    output: Output,
    /// The page's first two bytes.
    start: Vec<u8>,
}

#[derive(Clone)]
struct Shared(Arc<Mutex<State>>);

struct State {
    /// What is still to be added.
    plan: Plan,
    allows_dummies: bool,
    shows_comments: bool,
    html: Vec<u8>,
}

impl Rewriter {
    pub(crate) fn new(plan: Plan, allows_dummies: bool, is_gzip: bool) -> Self {
        let state = State { plan, allows_dummies, shows_comments: false, html: Vec::new() };
        let shared = Shared(Arc::new(Mutex::new(state)));
        let [for_policy, for_dummies, for_text] = [(); 3].map(|()| shared.0.clone());
        let settings = Settings::new_send()
            .with_strict(false)
            .with_memory_settings(MemorySettings::new().with_max_allowed_memory_usage(MOST_HELD))
            .append_element_content_handler(element!("meta", move |meta: &mut Element| {
                let value = |name| meta.get_attribute(name).unwrap_or_default();
                if value("http-equiv").eq_ignore_ascii_case("content-security-policy") {
                    lock(&for_policy).allows_dummies &= policy::allows_dummies(&value("content"));
                }
                Ok(())
            }))
            .append_element_content_handler(element!(AFTER_DUMMIES, move |next: &mut Element| {
                next.before(&lock(&for_dummies).take_dummies(), ContentType::Html);
                Ok(())
            }))
            .append_element_content_handler(element!(SHOWS_COMMENTS, move |open: &mut Element| {
                let state = for_text.clone();
                if let Some(handlers) = open.end_tag_handlers() {
                    lock(&state).shows_comments = true;
                    handlers.push(Box::new(move |_| {
                        lock(&state).shows_comments = false;
                        Ok(())
                    }));
                }
                Ok(())
            }));
        Self {
            gunzip: is_gzip.then(|| MultiGzDecoder::new(Vec::new())),
            parser: HtmlRewriter::new(settings, shared.clone()),
            shared,
            output: Output(is_gzip.then(|| GzEncoder::new(Vec::new(), GZIP_LEVEL))),
            start: Vec::new(),
        }
    }

    fn feed(&mut self, bytes: &[u8]) -> Result<Vec<u8>, BodyError> {
        let unzipped = self.gunzip.as_mut().map(|gunzip| {
            gunzip.write_all(bytes).and_then(|()| gunzip.flush()).map(|()| take(gunzip.get_mut()))
        });
        let unzipped = unzipped.transpose()?;
        let html = unzipped.as_deref().unwrap_or(bytes);
        self.start.extend(html.iter().take(2 - self.start.len()));
        self.parser.write(html)?;
        Ok(self.output.encode(take(&mut lock(&self.shared.0).html))?)
    }

    fn finish(self) -> Result<Vec<u8>, BodyError> {
        let Self { gunzip, parser, shared, mut output, start } = self;
        // A damaged page must not get a good checksum.
        gunzip.map(MultiGzDecoder::finish).transpose()?;
        parser.end()?;
        let mut state = lock(&shared.0);
        let mut bytes = output.encode(take(&mut state.html))?;
        let is_utf16 = matches!(start[..], [0xfe, 0xff] | [0xff, 0xfe]);
        if !state.shows_comments && !is_utf16 {
            bytes.extend(output.encode((state.take_dummies() + "<!--").into())?);
            // Counted after compression, which takes a quarter off the noise.
            let end = bytes.len() + state.plan.comment;
            while bytes.len() < end {
                bytes.extend(output.encode(dummy::noise(end - bytes.len()))?);
            }
            bytes.extend(output.encode("-->".into())?);
        }
        bytes.extend(output.0.map(GzEncoder::finish).transpose()?.unwrap_or_default());
        Ok(bytes)
    }
}

impl State {
    /// Preloads add nothing to the body, need no script or style, and hold back no load event.
    fn take_dummies(&mut self) -> String {
        let dummies = take(&mut self.plan.dummies);
        if !self.allows_dummies {
            self.plan.comment += dummies.iter().sum::<usize>();
            return String::new();
        }
        let link =
            |size| format!(r#"<link rel="preload" as="image" href="{}">"#, dummy::path(size));
        dummies.into_iter().map(link).collect()
    }
}

impl OutputSink for Shared {
    fn handle_chunk(&mut self, chunk: &[u8]) {
        lock(&self.0).html.extend_from_slice(chunk);
    }
}

/// Compresses the page if it came compressed.
struct Output(Option<GzEncoder<Vec<u8>>>);

impl Output {
    fn encode(&mut self, html: Vec<u8>) -> io::Result<Vec<u8>> {
        let Some(gzip) = self.0.as_mut().filter(|_| !html.is_empty()) else { return Ok(html) };
        gzip.write_all(&html)?;
        gzip.flush()?;
        Ok(take(gzip.get_mut()))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    /// With a dummy of 100 bytes and a comment of `comment`, fed a byte at a time.
    fn rewrite(page: &[u8], comment: usize, is_gzip: bool) -> Result<Vec<u8>, BodyError> {
        let plan = Plan { comment, headers: Vec::new(), dummies: vec![100] };
        let mut rewriter = Rewriter::new(plan, true, is_gzip);
        let pieces: Result<Vec<_>, _> = page.chunks(1).map(|byte| rewriter.feed(byte)).collect();
        Ok([pieces?.concat(), rewriter.finish()?].concat())
    }

    /// The page with `@` for its dummy.
    fn outline(page: &str) -> String {
        let page = String::from_utf8(rewrite(page.as_bytes(), 0, false).unwrap()).unwrap();
        let Some((before, link)) = page.split_once("<link rel=\"preload\"") else { return page };
        format!("{before}@{}", link.split_once('>').unwrap().1)
    }

    #[test]
    fn dummies_go_where_they_load_and_change_nothing() {
        for expected in [
            "<!doctype html><meta charset=utf-8><title><body></title>@<base href=//b.example><!---->",
            "<!-- <script> -->@<BODY CLASS = a><svg><title/></svg><!---->",
            "<p>é<textarea></textarea>@<!---->",
            "@<body><textarea>never closed",
            "<plaintext><body></plaintext>",
        ] {
            assert_eq!(outline(&expected.replace('@', "").replace("<!---->", "")), expected);
        }
    }

    #[test]
    fn a_policy_in_the_page_moves_the_dummies_into_the_comment() {
        let page = r#"<meta http-equiv=Content-Security-Policy content="img-src 'none'"><body>"#;
        assert_eq!(outline(page).len(), page.len() + "<!---->".len() + 100);
    }

    #[test]
    fn other_encodings_keep_their_bytes() {
        assert_eq!(rewrite(b"\xff\xfe<\0p\0>\0", 9, false).unwrap(), b"\xff\xfe<\0p\0>\0");
        let latin = b"<body title=\xe9>\xe9\xff<!--";
        let page = rewrite(&latin[..latin.len() - 4], 9, false).unwrap();
        assert!(page.windows(latin.len()).any(|window| window == latin));
    }

    #[test]
    fn the_comment_has_its_size_after_compression_and_damage_is_an_error() {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::best());
        gzip.write_all(b"<body>text").unwrap();
        let original = gzip.finish().unwrap();
        let (padded, mut html) = (rewrite(&original, 50_000, true).unwrap(), String::new());
        assert!((50_000..50_400).contains(&padded.len()), "{}", padded.len());
        flate2::read::GzDecoder::new(&padded[..]).read_to_string(&mut html).unwrap();
        assert!(html.contains("<body>text<!--") && html.ends_with("-->"));
        assert!(rewrite(&original[..original.len() - 1], 0, true).is_err());
    }
}
