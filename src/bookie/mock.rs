//! A bookie on loopback that answers as it is told, for the faults that a real one does not show on demand.

use std::io::{BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use prost::Message;

use super::frame::proto;
use crate::bytes::put_sized;

pub enum Reaction {
    Found(Vec<u8>),
    Status(i32),
    Close,
    Silence,
    Bytes(&'static [u8]),
}

type Script = Mutex<dyn FnMut(i64) -> Reaction + Send>;

/// Gives the address of a bookie that reacts to each entry id as `script` says, until the process ends.
pub fn start(script: impl FnMut(i64) -> Reaction + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, script) = (listener.local_addr().unwrap().to_string(), Arc::new(Mutex::new(script)));
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let script = script.clone();
            thread::spawn(move || serve(&socket, &*script));
        }
    });
    address
}

fn serve(mut socket: &TcpStream, script: &Script) -> std::io::Result<()> {
    socket.set_nodelay(true)?;
    let mut requests = BufReader::new(socket);
    loop {
        let mut size = [0; 4];
        requests.read_exact(&mut size)?;
        let mut frame = vec![0; u32::from_be_bytes(size) as usize];
        requests.read_exact(&mut frame)?;
        let request = proto::Request::decode(&frame[..])?;
        let reaction = request.read.map_or(Reaction::Status(404), |read| script.lock().unwrap()(read.entry));
        let (status, body) = match reaction {
            Reaction::Found(record) => (0, Some(record)),
            Reaction::Status(status) => (status, None),
            Reaction::Close => return Ok(()),
            Reaction::Silence => continue,
            Reaction::Bytes(bytes) => return socket.write_all(bytes),
        };
        let read = Some(proto::response::Read { body });
        let mut out = Vec::new();
        put_sized(
            &mut out,
            &proto::Response { header: Some(request.header), status: Some(status), read }.encode_to_vec(),
        );
        socket.write_all(&out)?;
    }
}
