//! A reverse proxy for onion services, which pads every page load against website fingerprinting.
//!
//! It stands between tor's `HiddenServicePort` and an unchanged web server, and is the server-side
//! defense of the Mockingbird paper's section 6.3. Start from [`Proxy`].
//!
//! ```no_run
//! # async fn serve(directory: mockingbird_client::Directory) -> Result<(), Box<dyn std::error::Error>> {
//! use mockingbird_onion::{Padding, Proxy};
//!
//! let proxy = Proxy::new("http://127.0.0.1:8080".parse()?, directory, Padding::default());
//! proxy.serve(tokio::net::TcpListener::bind("127.0.0.1:8081").await?).await
//! # }
//! ```

mod catalog;
mod dummy;
mod fields;
mod page;
mod plan;
mod policy;
mod proxy;
mod references;
mod upstream;

pub use plan::Padding;
pub use proxy::Proxy;
pub use upstream::{Upstream, UpstreamError};

type BodyError = Box<dyn std::error::Error + Send + Sync>;
type Body = http_body_util::combinators::UnsyncBoxBody<hyper::body::Bytes, BodyError>;

fn whole(bytes: impl Into<hyper::body::Bytes>) -> Body {
    use http_body_util::{BodyExt, Full};
    Full::new(bytes.into()).map_err(BodyError::from).boxed_unsync()
}
