//! An admin URL that answers every other request with 429 or 503, and redirects the rest to a real broker.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use crate::lab::Lab;

pub struct BusyFront {
    port: u16,
    requests: Arc<AtomicU32>,
}

impl BusyFront {
    pub fn start(lab: &Lab) -> Self {
        let (listener, broker) = (TcpListener::bind("127.0.0.1:0").unwrap(), lab.url());
        let front = BusyFront { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let requests = front.requests.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                answer(&client, &broker, requests.fetch_add(1, SeqCst)).ok();
            }
        });
        front
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// How many requests it has refused, and how many passed on.
    pub fn answers(&self) -> [u32; 2] {
        let requests = self.requests.load(SeqCst);
        [requests.div_ceil(2), requests / 2]
    }
}

fn answer(mut client: &TcpStream, broker: &str, number: u32) -> std::io::Result<()> {
    let mut reader = BufReader::new(client);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    reader.read_exact(&mut vec![0; length.unwrap_or(0)])?;
    let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
    let status = [429, 307, 503, 307][number as usize % 4];
    write!(client, "HTTP/1.1 {status} \r\nLocation: {broker}{path}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
}
