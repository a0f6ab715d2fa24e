//! Passing a request to the web server, and to no other place.

use std::str::FromStr;

use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderValue, TE, TRANSFER_ENCODING, UPGRADE};
use hyper::http::uri::{Authority, Scheme};
use hyper::upgrade::{self, OnUpgrade};
use hyper::{HeaderMap, Request, Response, StatusCode, Uri, Version};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};

use crate::{BodyError, fields};

/// The web server behind the proxy. It is parsed from a URL such as `http://127.0.0.1:8080`.
#[derive(Clone, Debug)]
pub struct Upstream {
    authority: Authority,
    client: Client<HttpConnector, Incoming>,
}

/// The text is not the URL of a web server that the proxy can use.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("give http://, a host and a port, with no user or path, as in http://127.0.0.1:8080")]
pub struct UpstreamError;

impl FromStr for Upstream {
    type Err = UpstreamError;

    fn from_str(text: &str) -> Result<Self, UpstreamError> {
        let url: Uri = text.parse().map_err(|_| UpstreamError)?;
        let is_root = url.scheme() == Some(&Scheme::HTTP) && url.path() == "/";
        let authority = url.authority().filter(|authority| {
            // `Uri` takes a user, and a port that is out of range.
            let is_bare = authority.as_str() == authority.host() || authority.port().is_some();
            is_root && url.query().is_none() && is_bare && !authority.as_str().contains('@')
        });
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let client =
            Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector);
        Ok(Self { authority: authority.ok_or(UpstreamError)?.clone(), client })
    }
}

impl Upstream {
    /// The request keeps its `Host`, and gains no header that tells of the proxy.
    pub(crate) async fn forward(
        &self,
        mut request: Request<Incoming>,
    ) -> Result<Response<Incoming>, BodyError> {
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        let url = Uri::builder().scheme(Scheme::HTTP).authority(self.authority.clone());
        *request.uri_mut() = url.path_and_query(path).build()?;
        *request.version_mut() = Version::HTTP_11;
        let wants_upgrade = fields::lists(request.headers(), CONNECTION, "upgrade");
        drop_hop_by_hop(request.headers_mut(), wants_upgrade);
        let visitor = upgrade::on(&mut request);

        let mut response = self.client.request(request).await?;
        *response.version_mut() = Version::HTTP_11;
        let is_upgraded = response.status() == StatusCode::SWITCHING_PROTOCOLS;
        drop_hop_by_hop(response.headers_mut(), is_upgraded);
        if is_upgraded {
            tokio::spawn(tunnel(visitor, upgrade::on(&mut response)));
        }
        Ok(response)
    }
}

/// RFC 9110, section 7.6.1.
fn drop_hop_by_hop(headers: &mut HeaderMap, keeps_upgrade: bool) {
    let protocol = headers.remove(UPGRADE).filter(|_| keeps_upgrade);
    let named: Vec<_> = fields::members(headers, CONNECTION).map(str::to_owned).collect();
    let always = [&CONNECTION, &TE, &TRANSFER_ENCODING].map(|name| name.as_str());
    for name in named.iter().map(String::as_str).chain(always).chain(["keep-alive"]) {
        headers.remove(name);
    }
    if let Some(protocol) = protocol {
        headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
        headers.insert(UPGRADE, protocol);
    }
}

async fn tunnel(visitor: OnUpgrade, server: OnUpgrade) -> Result<(), BodyError> {
    let (mut visitor, mut server) = (TokioIo::new(visitor.await?), TokioIo::new(server.await?));
    tokio::io::copy_bidirectional(&mut visitor, &mut server).await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_root_of_a_plain_server_is_an_upstream() {
        for good in ["http://127.0.0.1:8080", "http://localhost/", "http://[::1]:80"] {
            assert!(good.parse::<Upstream>().is_ok(), "{good}");
        }
        for bad in
            ["", "a:80", "https://a", "http://a/b", "http://a?b", "http://u@a:1", "http://a:99999"]
        {
            assert!(bad.parse::<Upstream>().is_err(), "{bad}");
        }
    }
}
