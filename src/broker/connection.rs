//! One connection of the binary protocol: the handshake, requests, and keep-alive.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use super::commands::command::Body;
use super::commands::{ChallengeReply, Connect, Empty, Features, challenge_reply};
use super::error::{TIMED_OUT, code};
use super::http::USER_AGENT;
use super::retry::TICK;
use super::{Address, Cluster, Error, frame};

const PROTOCOL_VERSION: i32 = 15;
const READ_BYTES: usize = 64 << 10;

trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

pub struct Connection<'c> {
    cluster: &'c Cluster,
    url: String,
    stream: Box<dyn Stream>,
    received: Vec<u8>,
    /// How much of `received` has been handed out.
    consumed: usize,
    unsent: Vec<u8>,
    requests: i64,
    login_method: Option<&'static str>,
    /// The one that the broker was last given.
    token: Option<String>,
    /// In bytes, if the broker has told it.
    pub largest_message: Option<usize>,
}

impl<'c> Connection<'c> {
    /// Connects and logs in. With `proxied`, `address` is a proxy's, which is asked to reach that broker.
    pub fn open(cluster: &'c Cluster, address: &Address, proxied: Option<&Address>) -> Result<Self, Error> {
        Self::open_within(cluster, address, proxied, cluster.retry_policy.timeout)
    }

    /// With another `timeout` for connecting and for logging in than for what follows.
    pub fn open_within(
        cluster: &'c Cluster,
        address: &Address,
        proxied: Option<&Address>,
        timeout: Duration,
    ) -> Result<Self, Error> {
        let (credentials, url) = (&cluster.credentials, address.origin());
        let attempt = |token: Option<String>| {
            let stream = dial(cluster, address, timeout).map_err(|error| Error::from_io(url.clone(), &error))?;
            let login_method = credentials.method(address.secure);
            let connect = Connect {
                client_version: USER_AGENT.into(),
                protocol: PROTOCOL_VERSION,
                auth_method: login_method.map(str::to_owned),
                auth_data: login_method.map(|_| token.clone().unwrap_or_default().into_bytes()),
                proxy_target: proxied.map(Address::host_and_port),
                features: Some(Features { answers_challenges: Some(true) }),
            };
            let mut connection = Connection {
                cluster,
                url: url.clone(),
                stream,
                received: Vec::new(),
                consumed: 0,
                unsent: Vec::new(),
                requests: 0,
                login_method,
                token,
                largest_message: None,
            };
            if let Body::Connected(reply) = connection.request_within(timeout, "log in", |_| Body::Connect(connect))? {
                connection.largest_message = reply.largest_message.and_then(|bytes| bytes.try_into().ok());
            }
            Ok::<_, Error>(connection)
        };
        let token = credentials.current_token()?;
        match attempt(token.clone()) {
            Err(error) if error.is_denial() && credentials.replace_token(token.as_deref())? => {
                attempt(credentials.current_token()?)
            }
            opened => opened,
        }
    }

    /// A broker asks for the login again once the token has expired.
    fn answer_challenge(&mut self) -> Result<(), Error> {
        self.cluster.credentials.replace_token(self.token.as_deref())?;
        self.token = self.cluster.credentials.current_token()?;
        let login = challenge_reply::Login {
            method: self.login_method.unwrap_or("none").into(),
            data: self.token.clone().unwrap_or_default().into_bytes(),
        };
        let reply = ChallengeReply { client_version: USER_AGENT.into(), login, protocol: PROTOCOL_VERSION };
        self.send(Body::ChallengeReply(reply), &[]);
        self.flush()
    }

    /// Queues a command. It goes out before the next wait for an answer.
    pub fn send(&mut self, body: Body, entry: &[u8]) {
        frame::encode(body, entry, &mut self.unsent);
    }

    /// Sends the command that `build` makes of a request id, and waits for its reply.
    pub fn request(&mut self, action: &str, build: impl FnOnce(i64) -> Body) -> Result<Body, Error> {
        self.request_within(self.cluster.retry_policy.timeout, action, build)
    }

    fn request_within(
        &mut self,
        timeout: Duration,
        action: &str,
        build: impl FnOnce(i64) -> Body,
    ) -> Result<Body, Error> {
        self.requests += 1;
        self.send(build(self.requests), &[]);
        let deadline = Instant::now() + timeout;
        loop {
            let (body, _) = self.receive(deadline)?.ok_or_else(|| self.timed_out())?;
            let answers = match &body {
                Body::Failure(failure) => return Err(self.refusal(action, failure.code, &failure.text)),
                Body::Connected(_) => self.requests,
                Body::Success(reply) => reply.request,
                Body::ProducerReady(reply) => reply.request,
                Body::LookupReply(reply) => reply.request,
                Body::SchemaReply(reply) => reply.request,
                _ => continue,
            };
            if answers == self.requests {
                return Ok(body);
            }
        }
    }

    /// The next command and its entry, or `None` at the deadline. Pings and challenges are answered on the way.
    pub fn receive(&mut self, deadline: Instant) -> Result<Option<(Body, Vec<u8>)>, Error> {
        loop {
            let parsed = frame::parse(&self.received[self.consumed..]).map_err(|error| self.unexpected(error))?;
            let Some(frame) = parsed else {
                if self.exchange(deadline)? {
                    continue;
                }
                return Ok(None);
            };
            self.consumed += frame.length;
            match frame.body {
                None => {}
                Some(Body::Ping(_)) => self.send(Body::Pong(Empty {}), &[]),
                Some(Body::Challenge(_)) => self.answer_challenge()?,
                Some(Body::Failure(failure)) if failure.code == code::NOT_AUTHENTICATED => {
                    return Err(self.refusal("accept the login", failure.code, &failure.text));
                }
                // After this a broker ignores what it is sent, without any reply.
                Some(Body::CloseProducer(_) | Body::CloseConsumer(_)) => {
                    return Err(self.lost("the topic was unloaded"));
                }
                Some(body) => return Ok(Some((body, frame.entry.to_vec()))),
            }
        }
    }

    pub fn flush(&mut self) -> Result<(), Error> {
        let written = self.stream.write_all(&self.unsent).and_then(|()| self.stream.flush());
        self.unsent.clear();
        written.map_err(|error| Error::from_io(self.url.clone(), &error))
    }

    /// Writes what is queued, then reads more. False if nothing came by the deadline.
    fn exchange(&mut self, deadline: Instant) -> Result<bool, Error> {
        self.flush()?;
        self.received.drain(..std::mem::take(&mut self.consumed));
        let mut chunk = [0; READ_BYTES];
        while Instant::now() < deadline {
            self.cluster.retry_policy.check_interrupt()?;
            match self.stream.read(&mut chunk) {
                Ok(0) => return Err(self.lost("the connection was closed")),
                Ok(count) => {
                    self.received.extend_from_slice(&chunk[..count]);
                    return Ok(true);
                }
                Err(error) if is_pause(&error) => {}
                Err(error) => return Err(Error::from_io(self.url.clone(), &error)),
            }
        }
        Ok(false)
    }

    pub fn refusal(&self, action: &str, code: i32, text: &str) -> Error {
        Error::from_broker(action, code, self.cluster.credentials.scrub(text))
    }

    pub fn unexpected(&self, what: impl ToString) -> Error {
        Error::Protocol { url: self.url.clone(), what: what.to_string() }
    }

    pub fn timed_out(&self) -> Error {
        self.lost(TIMED_OUT)
    }

    pub fn lost(&self, cause: &str) -> Error {
        Error::Unreachable { url: self.url.clone(), cause: cause.into() }
    }
}

fn is_pause(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted)
}

fn dial(cluster: &Cluster, address: &Address, timeout: Duration) -> io::Result<Box<dyn Stream>> {
    let mut socket = connect_to_any(address, timeout)?;
    socket.set_nodelay(true)?;
    socket.set_write_timeout(Some(cluster.retry_policy.timeout))?;
    if !address.secure {
        socket.set_read_timeout(Some(TICK))?;
        return Ok(Box::new(socket));
    }
    let name = address.bare_host().to_owned().try_into().map_err(io::Error::other)?;
    let mut tls =
        rustls::ClientConnection::new(cluster.credentials.tls.binary.clone(), name).map_err(io::Error::other)?;
    socket.set_read_timeout(Some(timeout))?;
    while tls.is_handshaking() {
        tls.complete_io(&mut socket)?;
    }
    socket.set_read_timeout(Some(TICK))?;
    Ok(Box::new(rustls::StreamOwned::new(tls, socket)))
}

fn connect_to_any(address: &Address, timeout: Duration) -> io::Result<TcpStream> {
    let mut failure = io::Error::other("the host has no address");
    for candidate in (address.bare_host(), address.port).to_socket_addrs()? {
        match TcpStream::connect_timeout(&candidate, timeout) {
            Ok(socket) => return Ok(socket),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}
