//! Accepts requests, and decides which padding each answer can take.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{HeaderMap, Method, Request, Response, StatusCode, Uri};
use hyper_util::rt::{TokioIo, TokioTimer};
use mockingbird_client::Directory;
use mockingbird_plumbing::accept_each;
use tokio::net::{TcpListener, TcpStream};

use crate::catalog::{Catalog, Key};
use crate::fields::{is, lists, members, text};
use crate::page::{Padded, Rewriter};
use crate::plan::{Plan, header_padding};
use crate::references::References;
use crate::{Body, BodyError, Padding, Upstream, dummy, policy, whole};

/// An object's padding goes in this header. Its body stays as it is, so integrity hashes,
/// signatures, ranges and validators all hold, and no content coding reaches the padding.
const PADDING: &str = "x-padding";
/// These describe a page as it was before it was rewritten.
const OF_THE_ORIGINAL: [&str; 7] = [
    "accept-ranges",
    "content-digest",
    "content-length",
    "content-md5",
    "etag",
    "last-modified",
    "repr-digest",
];
/// How long a connection may take to bring its next request's head.
const PATIENCE: Duration = Duration::from_secs(75);

/// The reverse proxy. It logs nothing and writes no file.
pub struct Proxy {
    upstream: Upstream,
    references: References,
    padding: Padding,
    catalog: Arc<Catalog>,
}

impl Proxy {
    /// Each load is planned from the bundle that `directory` then holds. Give it one first: with
    /// none, a load gets only a few kilobytes.
    pub fn new(upstream: Upstream, directory: Directory, padding: Padding) -> Self {
        Self { upstream, references: References(directory), padding, catalog: Arc::default() }
    }

    /// Serves HTTP/1.1 for ever.
    pub async fn serve(self, listener: TcpListener) -> ! {
        let (proxy, mut http) = (Arc::new(self), http1::Builder::new());
        http.timer(TokioTimer::new()).header_read_timeout(PATIENCE);
        let serve = |accepted: io::Result<(TcpStream, _)>| {
            let Ok((stream, _)) = accepted else { return };
            let _ = stream.set_nodelay(true);
            let proxy = proxy.clone();
            let service = service_fn(move |request| {
                let proxy = proxy.clone();
                async move { Ok::<_, !>(proxy.respond(request).await) }
            });
            tokio::spawn(http.serve_connection(TokioIo::new(stream), service).with_upgrades());
        };
        accept_each(|| listener.accept(), serve).await
    }

    async fn respond(&self, mut request: Request<Incoming>) -> Response<Body> {
        if let Some(name) = request.uri().path().strip_prefix(dummy::FOLDER) {
            return dummy::respond(name);
        }
        if request.method() == Method::CONNECT {
            return refusal(StatusCode::NOT_IMPLEMENTED);
        }
        let (method, may_be_page) = (request.method().clone(), may_be_page(request.headers()));
        let key = self.catalog.key(text(request.headers(), header::HOST), request.uri());
        let referrer = text(request.headers(), header::REFERER).parse::<Uri>().ok();
        let referrer = referrer
            .filter(|_| !may_be_page)
            .and_then(|page| Some(self.catalog.key(page.authority()?.as_str(), &page)));
        if may_be_page {
            accept_only_gzip(request.headers_mut());
        }
        let Ok(response) = self.upstream.forward(request).await else {
            return refusal(StatusCode::BAD_GATEWAY);
        };

        let (mut head, body) = response.into_parts();
        let mut meter = (method == Method::GET && head.status == StatusCode::OK)
            .then(|| self.catalog.enter(key, referrer));
        let body = body.map_err(BodyError::from).map_frame(move |frame| {
            if let Some(meter) = &mut meter {
                meter.count(frame.data_ref().map_or(0, Bytes::len));
            }
            frame
        });
        let mut body = body.boxed_unsync();
        if may_be_page && is_page(head.status, &head.headers) {
            let plan = self.plan(key, &head.headers);
            body = pad_page(plan, &mut head.headers, body);
        }
        let bytes = self.catalog.take_padding(key);
        let noise = dummy::noise(bytes.unwrap_or_else(|| header_padding(&mut rand::rng())));
        append(&mut head.headers, PADDING, noise);
        Response::from_parts(head, body)
    }

    fn plan(&self, page: Key, headers: &HeaderMap) -> Plan {
        let (keys, mut sizes) = self.catalog.load_of(page);
        sizes[0] = text(headers, header::CONTENT_LENGTH).parse().unwrap_or(sizes[0]);
        let plan = self.padding.plan(&sizes, &self.references, &mut rand::rng());
        self.catalog.set_padding(&keys[1..], &plan.headers);
        plan
    }
}

pub(crate) fn refusal(status: StatusCode) -> Response<Body> {
    let mut response = Response::new(whole(format!("{status}\n")));
    *response.status_mut() = status;
    response
}

/// Whether the request is a visitor's own, and not a page's. HTML that a script fetches is data.
fn may_be_page(request: &HeaderMap) -> bool {
    match text(request, "sec-fetch-dest") {
        "" if request.contains_key("x-requested-with") => false,
        // Browsers send no destination to an origin that they do not take to be secure.
        "" => {
            let takes_anything = ["", "*/*"].contains(&text(request, header::ACCEPT));
            lists(request, header::ACCEPT, "text/html")
                || takes_anything && !request.contains_key(header::REFERER)
        }
        destination => destination == "document",
    }
}

/// It is the one coding that the rewriter reads.
fn accept_only_gzip(request: &mut HeaderMap) {
    let gzip = members(request, header::ACCEPT_ENCODING).find(|coding| is(coding, "gzip"));
    let coding = gzip.unwrap_or("identity").to_owned();
    request.remove(header::ACCEPT_ENCODING);
    append(request, "accept-encoding", coding.into());
}

fn is_page(status: StatusCode, response: &HeaderMap) -> bool {
    let is_shown = matches!(status.as_u16(), 200..=203 | 400..);
    let kind = text(response, header::CONTENT_TYPE);
    is_shown
        && (is(kind, "text/html") || is(kind, "application/xhtml+xml"))
        && !is(text(response, header::CONTENT_DISPOSITION), "attachment")
}

fn pad_page(plan: Plan, headers: &mut HeaderMap, body: Body) -> Body {
    let policies = [header::CONTENT_SECURITY_POLICY, header::CONTENT_SECURITY_POLICY_REPORT_ONLY];
    let allows_dummies =
        policies.iter().all(|name| members(headers, name).all(policy::allows_dummies));
    let kind = text(headers, header::CONTENT_TYPE).to_ascii_lowercase();
    let is_gzip = lists(headers, header::CONTENT_ENCODING, "gzip");
    let can_rewrite = is(&kind, "text/html")
        && !kind.contains("utf-16")
        && members(headers, header::CONTENT_ENCODING).count() == usize::from(is_gzip)
        && !lists(headers, header::CACHE_CONTROL, "no-transform");
    if !can_rewrite {
        for size in plan.without_comment().dummies.into_iter().filter(|_| allows_dummies) {
            append(
                headers,
                "link",
                format!("<{}>; rel=preload; as=image", dummy::path(size)).into(),
            );
        }
        return body;
    }
    for name in OF_THE_ORIGINAL {
        headers.remove(name);
    }
    // With no validator left, every load then comes here for new padding.
    if !lists(headers, header::CACHE_CONTROL, "no-store") {
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("private, no-cache"));
    }
    Padded::new(body, Rewriter::new(plan, allows_dummies, is_gzip)).boxed_unsync()
}

/// `value` is printable, and so always taken.
fn append(headers: &mut HeaderMap, name: &'static str, value: Vec<u8>) {
    if let Ok(value) = HeaderValue::try_from(value) {
        headers.append(name, value);
    }
}
