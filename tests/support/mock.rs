//! A mirror that answers as a test tells it to.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

pub(crate) struct Mock {
    pub(crate) address: SocketAddr,
    /// The head of each request so far.
    pub(crate) requests: Arc<Mutex<Vec<String>>>,
}

impl Mock {
    /// `answer` gets each request's path and its connection.
    pub(crate) fn new(
        answer: impl Fn(&str, &mut TcpStream) -> io::Result<()> + Send + 'static,
    ) -> Self {
        Self::after(|_| Ok(()), answer)
    }

    /// `greet` gets each connection before its request is read.
    pub(crate) fn after(
        greet: impl Fn(&mut TcpStream) -> io::Result<()> + Send + 'static,
        answer: impl Fn(&str, &mut TcpStream) -> io::Result<()> + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { address: listener.local_addr().unwrap(), requests: Arc::default() };
        let requests = mock.requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                greet(&mut stream).unwrap();
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
                requests.lock().unwrap().push(head.clone());
                // The client hangs up on many of these answers.
                let _ = answer(head.split(' ').nth(1).unwrap_or_default(), &mut stream);
            }
        });
        mock
    }

    /// A mirror with this bundle and no deltas.
    pub(crate) fn serving(bundle: Vec<u8>) -> Self {
        Self::new(move |path, stream| {
            if path == "/v1/bundle" { send(stream, 200, &bundle) } else { send(stream, 404, b"") }
        })
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub(crate) fn count(&self) -> usize {
        self.requests.lock().unwrap().len()
    }
}

pub(crate) fn send(stream: &mut TcpStream, status: u16, body: &[u8]) -> io::Result<()> {
    write!(stream, "HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n", body.len())?;
    stream.write_all(body)
}
