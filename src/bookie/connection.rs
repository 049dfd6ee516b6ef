//! One connection to a bookie, with a bounded number of reads in flight.

use std::collections::{HashMap, VecDeque};
use std::io::{BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::pki_types::ServerName;

use super::frame::{self, status};
use super::{Answer, BookieFailure, ConnectionSettings};

/// A host that drops packets must not hold up the reading of other copies.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_BACKOFF: Duration = Duration::from_millis(10);
const LONGEST_BACKOFF: Duration = Duration::from_secs(1);
const RECEIVE_BUFFER_BYTES: usize = 64 << 10;

trait Transport: Read + Write + Send {}

impl<T: Read + Write + Send> Transport for T {}

pub(super) struct BookieConnection {
    stream: BufReader<Box<dyn Transport>>,
    /// How many reads may be in flight. It halves when the bookie has too many, and grows back by one at each refill.
    window: usize,
    last_transaction: u64,
    frame: Vec<u8>,
}

/// The host, without the brackets of an IPv6 address, and the port.
pub fn split_address(address: &str) -> Option<(&str, u16)> {
    let (host, port) = address.rsplit_once(':')?;
    Some((host.trim_matches(['[', ']']), port.parse().ok()?)).filter(|(host, _)| !host.is_empty())
}

fn connect(host: &str, port: u16, timeout: Duration) -> std::io::Result<TcpStream> {
    let mut result = Err(std::io::ErrorKind::AddrNotAvailable.into());
    for address in (host, port).to_socket_addrs()? {
        result = result.or_else(|_| TcpStream::connect_timeout(&address, timeout.min(CONNECT_TIMEOUT)));
    }
    let socket = result?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(timeout))?;
    socket.set_write_timeout(Some(timeout))?;
    Ok(socket)
}

/// A bookie has one port, on which a client asks for TLS in plain text (`BookieRequestProcessor`).
fn start_tls(
    mut socket: TcpStream,
    host: &str,
    config: Arc<rustls::ClientConfig>,
) -> Result<Box<dyn Transport>, BookieFailure> {
    let mut buffer = Vec::new();
    frame::put_start_tls(&mut buffer, 0);
    socket.write_all(&buffer)?;
    if frame::read(&mut socket, &mut buffer)?.status != status::OK {
        return Err(BookieFailure::OffersNoTls);
    }
    let name = ServerName::try_from(host.to_owned()).map_err(|error| BookieFailure::Tls(error.to_string()))?;
    let client = rustls::ClientConnection::new(config, name).map_err(|error| BookieFailure::Tls(error.to_string()))?;
    Ok(Box::new(rustls::StreamOwned::new(client, socket)))
}

impl BookieConnection {
    pub fn open(address: &str, settings: &ConnectionSettings) -> Result<Self, BookieFailure> {
        let (host, port) = split_address(address).ok_or(BookieFailure::NoAddress)?;
        let socket = connect(host, port, settings.retry_policy.timeout)
            .map_err(|error| BookieFailure::Unreachable(format!("{error}, at {address}")))?;
        let stream = match &settings.tls {
            Some(config) => start_tls(socket, host, config.clone())?,
            None => Box::new(socket),
        };
        Ok(BookieConnection {
            stream: BufReader::with_capacity(RECEIVE_BUFFER_BYTES, stream),
            window: settings.largest_window,
            last_transaction: 0,
            frame: Vec::new(),
        })
    }

    /// Visits the answer for each of `unanswered`, in the order of arrival. After a failure, those without one remain.
    pub fn read(
        &mut self,
        settings: &ConnectionSettings,
        ledger: i64,
        unanswered: &mut VecDeque<i64>,
        visit: &mut dyn FnMut(i64, Answer),
    ) -> Result<(), BookieFailure> {
        let mut in_flight = HashMap::new();
        let result = self.exchange(settings, ledger, unanswered, &mut in_flight, visit);
        unanswered.extend(in_flight.into_values());
        result
    }

    fn exchange(
        &mut self,
        settings: &ConnectionSettings,
        ledger: i64,
        unsent: &mut VecDeque<i64>,
        in_flight: &mut HashMap<u64, i64>,
        visit: &mut dyn FnMut(i64, Answer),
    ) -> Result<(), BookieFailure> {
        let (mut was_turned_away, mut backoff, mut overloaded_since) = (false, FIRST_BACKOFF, None);
        while !(unsent.is_empty() && in_flight.is_empty()) {
            if was_turned_away && in_flight.is_empty() {
                if overloaded_since.get_or_insert_with(Instant::now).elapsed() > settings.retry_policy.budget {
                    return Err(BookieFailure::Overloaded);
                }
                settings.sleep(backoff)?;
                (was_turned_away, backoff) = (false, (backoff * 2).min(LONGEST_BACKOFF));
                self.window /= 2;
            }
            if !was_turned_away && !unsent.is_empty() && in_flight.len() <= self.window / 2 {
                settings.retry_policy.check_interrupt().map_err(|_| BookieFailure::Interrupted)?;
                self.window = (self.window + 1).min(settings.largest_window);
                self.send(ledger, unsent, in_flight)?;
            }

            let response = frame::read(&mut self.stream, &mut self.frame)?;
            if response.status == status::UNAUTHORIZED {
                return Err(BookieFailure::WantsLogin);
            }
            let unasked = || BookieFailure::Protocol("an answer that was not asked for".into());
            let entry = in_flight.remove(&response.transaction).ok_or_else(unasked)?;
            let answer = match response.status {
                status::OK => Answer::Found(response.record),
                status::NO_ENTRY => Answer::NoEntry,
                status::NO_LEDGER => Answer::NoLedger,
                status::TOO_MANY_REQUESTS => {
                    unsent.push_front(entry);
                    was_turned_away = true;
                    continue;
                }
                other => Answer::Failed { status: other },
            };
            (backoff, overloaded_since) = (FIRST_BACKOFF, None);
            visit(entry, answer);
            if let Some(wait) = settings.throttle.as_ref().and_then(|throttle| throttle.wait_after(self.frame.len())) {
                settings.sleep(wait)?;
            }
        }
        Ok(())
    }

    /// Fills the window. The requests are so small that writing them never waits for the answers to be read.
    fn send(
        &mut self,
        ledger: i64,
        unsent: &mut VecDeque<i64>,
        in_flight: &mut HashMap<u64, i64>,
    ) -> Result<(), BookieFailure> {
        let mut requests = Vec::new();
        for entry in unsent.drain(..unsent.len().min(self.window - in_flight.len())) {
            self.last_transaction += 1;
            in_flight.insert(self.last_transaction, entry);
            frame::put_read(&mut requests, self.last_transaction, ledger, entry);
        }
        let stream = self.stream.get_mut();
        Ok(stream.write_all(&requests).and_then(|()| stream.flush())?)
    }
}
