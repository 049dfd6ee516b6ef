//! A relay in front of a lab's ZooKeeper that keeps every request.

use std::io::{self, Read as _, Write as _};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::lab::Lab;

/// Of ZooKeeper's `ZooDefs.OpCode`: `getData` and `getChildren2`.
pub const READS: [i32; 2] = [4, 12];
/// `sync`, `ping` and `closeSession`, which touch no node.
pub const UPKEEP: [i32; 3] = [9, 11, -11];

pub struct ZooKeeperTap {
    pub input: String,
    requests: Arc<Mutex<Vec<Vec<u8>>>>,
}

impl ZooKeeperTap {
    /// The connection is cut in place of each request whose number is in `cuts`.
    pub fn start(lab: &Lab, cuts: &'static [usize]) -> Self {
        let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), lab.port + 2);
        let tap = ZooKeeperTap { input: format!("zk:{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = tap.requests.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (server, requests) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), requests.clone());
                let (mut answers, mut back) = (server.try_clone().unwrap(), client.try_clone().unwrap());
                thread::spawn(move || io::copy(&mut answers, &mut back).and(back.shutdown(Shutdown::Both)));
                thread::spawn(move || pass_on(&client, &server, &requests, cuts).and(server.shutdown(Shutdown::Both)));
            }
        });
        tap
    }

    pub fn operations(&self) -> Vec<i32> {
        let operation = |request: &Vec<u8>| i32::from_be_bytes(request[4..8].try_into().unwrap());
        self.requests.lock().unwrap().iter().map(operation).collect()
    }

    /// How many requests hold that text.
    pub fn count(&self, text: &str) -> usize {
        let holds_it = |request: &&Vec<u8>| memchr::memmem::find(request, text.as_bytes()).is_some();
        self.requests.lock().unwrap().iter().filter(holds_it).count()
    }
}

fn pass_on(
    mut client: &TcpStream,
    mut server: &TcpStream,
    kept: &Mutex<Vec<Vec<u8>>>,
    cuts: &[usize],
) -> io::Result<()> {
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    for is_handshake in std::iter::once(true).chain(std::iter::repeat(false)) {
        let mut size = [0; 4];
        client.read_exact(&mut size)?;
        let mut request = vec![0; u32::from_be_bytes(size) as usize];
        client.read_exact(&mut request)?;
        let mut kept = kept.lock().unwrap();
        if !is_handshake {
            kept.push(request.clone());
            if cuts.contains(&kept.len()) {
                break;
            }
        }
        server.write_all(&[&size[..], &request].concat())?;
    }
    Ok(())
}
