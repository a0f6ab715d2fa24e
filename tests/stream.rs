//! The library's molded streams, with both ends in this process.

use std::io::ErrorKind;
use std::time::Duration;

use mockingbird_client::{
    Acceptor, BridgeLine, ConnectError, Connector, Directory, GreetingError, MoldedStream, Refusal,
    State, connect,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufStream, DuplexStream, duplex};
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};

use crate::support::assert_says;
use crate::support::authority::{ALICE, with_epoch};
use crate::support::ends::{brisk, noise};
use crate::support::sandbox::Sandbox;

/// A bridge whose key is in `sandbox`, and that hands out a bundle of this epoch.
fn acceptor(sandbox: &Sandbox, epoch: u64) -> Acceptor {
    let directory = Directory::open(ALICE.trust(), sandbox.path(&format!("at-{epoch}"))).unwrap();
    directory.install(&ALICE.sign(&with_epoch(&brisk(), epoch))).unwrap();
    Acceptor::open(sandbox.path("state"), Some(directory)).unwrap()
}

/// It holds less than a frame, and passes on nothing until it is flushed.
fn awkward_connection() -> [BufStream<DuplexStream>; 2] {
    <[_; 2]>::from(duplex(100)).map(BufStream::new)
}

async fn link(connector: &Connector, acceptor: &Acceptor) -> (MoldedStream, MoldedStream) {
    let [near, far] = awkward_connection();
    let (client, bridge) =
        tokio::join!(connector.connect_over(near, acceptor.credentials()), acceptor.accept(far));
    (client.unwrap(), bridge.unwrap())
}

async fn exchange(mut client: MoldedStream, mut bridge: MoldedStream) {
    let (request, page) = (noise(100_000), noise(300_000));
    let ask = async {
        let mut answer = Vec::new();
        client.write_all(&request).await.and(client.shutdown().await).unwrap();
        client.read_to_end(&mut answer).await.unwrap();
        assert!(answer == page);
        client.close().await.unwrap();
    };
    let answer = async {
        let mut asked = Vec::new();
        bridge.read_to_end(&mut asked).await.unwrap();
        assert!(asked == request);
        bridge.write_all(&page).await.unwrap();
        bridge.close().await.unwrap();
    };
    timeout(Duration::from_secs(90), async { tokio::join!(ask, answer) }).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bridge_line_and_an_empty_folder_are_all_that_a_stream_needs() {
    let (sandbox, listener) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let acceptor = acceptor(&sandbox, 1);
    let line = BridgeLine::new(listener.local_addr().unwrap(), acceptor.credentials().clone());
    let (line, cache) = (line.to_string(), sandbox.path("cache"));
    let client = tokio::spawn(async move { connect(&line, cache).await });
    let bridge = tokio::spawn(async move { acceptor.accept(listener.accept().await?.0).await });
    exchange(client.await.unwrap().unwrap(), bridge.await.unwrap().unwrap()).await;
}

#[tokio::test]
async fn a_stream_runs_over_a_connection_of_the_callers_and_counts_what_it_carried() {
    let sandbox = Sandbox::new();
    let connector = Connector::new(sandbox.path("cache"));
    let (client, bridge) = link(&connector, &acceptor(&sandbox, 1)).await;
    exchange(client, bridge).await;
    let status = connector.status();
    assert_eq!((status.links.len(), status.traffic.real_bytes), (0, 400_000));
}

#[tokio::test]
async fn a_reader_that_comes_back_long_after_the_wire_has_closed_gets_every_byte() {
    let (sandbox, page) = (Sandbox::new(), noise(300_000));
    let connector = Connector::new(sandbox.path("cache"));
    let (mut client, mut bridge) = link(&connector, &acceptor(&sandbox, 1)).await;
    client.shutdown().await.and(bridge.write_all(&page).await).unwrap();
    timeout(Duration::from_secs(90), bridge.close()).await.unwrap().unwrap();
    sleep(mockingbird_plumbing::PATIENCE + Duration::from_secs(1)).await;
    let mut answer = Vec::new();
    client.read_to_end(&mut answer).await.unwrap();
    assert!(answer == page);
}

#[test]
fn a_link_whose_task_is_cancelled_is_an_error_and_no_end_of_the_stream() {
    let (sandbox, runtime) = (Sandbox::new(), || tokio::runtime::Runtime::new().unwrap());
    let (connector, acceptor) = (Connector::new(sandbox.path("cache")), acceptor(&sandbox, 1));
    let (mut client, _bridge) = runtime().block_on(link(&connector, &acceptor));
    assert!(runtime().block_on(client.read(&mut [0])).is_err());
}

#[tokio::test]
async fn a_visit_starts_a_surge_with_nothing_written() {
    let sandbox = Sandbox::new();
    let connector = Connector::new(sandbox.path("cache"));
    let (_link, _visit) = (link(&connector, &acceptor(&sandbox, 1)).await, connector.begin_visit());
    let surges = async {
        while connector.status().links.iter().all(|link| link.state != State::Surge) {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(Duration::from_secs(90), surges).await.unwrap();
}

#[tokio::test]
async fn a_link_that_breaks_is_an_error_and_no_end_of_the_stream() {
    let sandbox = Sandbox::new();
    let (connector, acceptor) = (Connector::new(sandbox.path("cache")), acceptor(&sandbox, 1));
    let [near, far] = awkward_connection();
    let hang_up = async {
        drop(acceptor.greet(far).await?.welcome(|_| Ok(4_000)).await?);
        anyhow::Ok(())
    };
    let (client, _) = tokio::join!(connector.connect_over(near, acceptor.credentials()), hang_up);
    let mut client = client.unwrap();
    assert_eq!(client.read(&mut [0]).await.unwrap_err().kind(), ErrorKind::ConnectionAborted);
    assert!(client.write(b"more").await.is_err() && client.close().await.is_err());
}

#[tokio::test]
async fn a_refusal_reaches_the_client_with_its_reason() {
    let sandbox = Sandbox::new();
    let (connector, acceptor) = (Connector::new(sandbox.path("cache")), acceptor(&sandbox, 1));
    let [near, far] = awkward_connection();
    let refuse = async { acceptor.greet(far).await.unwrap().refuse(Refusal::Full).await };
    let (client, _) = tokio::join!(connector.connect_over(near, acceptor.credentials()), refuse);
    std::assert_matches!(
        client,
        Err(ConnectError::Greeting(GreetingError::Refused(Refusal::Full)))
    );
}

#[tokio::test]
async fn a_bridge_cannot_roll_a_client_back() {
    let (sandbox, (tell, mut told)) = (Sandbox::new(), tokio::sync::mpsc::unbounded_channel());
    let connector = || {
        let tell = tell.clone();
        Connector::new(sandbox.path("cache")).with_bundle_callback(move |news| _ = tell.send(news))
    };
    let _first = link(&connector(), &acceptor(&sandbox, 6)).await;
    assert_eq!(told.recv().await.unwrap().unwrap().0, 6);

    // The older bundle comes in a surge's spare slots.
    let connector = connector();
    let _second = (link(&connector, &acceptor(&sandbox, 5)).await, connector.begin_visit());
    let news = timeout(Duration::from_secs(90), told.recv()).await.unwrap().unwrap();
    assert_says(news.unwrap_err(), "rollback");
}
