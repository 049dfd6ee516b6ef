//! A scripted peer, for what the live tests' brokers do not do on demand: proxying, pinging, and losing a message.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use super::commands::command::Body;
use super::commands::{Connected, Empty, EntryId, LookupReply, ProducerReady, Receipt, Success};
use super::{Access, Cluster, Error, Outgoing, Pace, frame};
use crate::pulsar::Position;
use crate::pulsar::names::LogName;

struct ScriptedPeer(TcpStream);

impl ScriptedPeer {
    /// Takes the next client in, and gives the broker that it wants to be put through to.
    fn accept(listener: &TcpListener) -> (ScriptedPeer, Option<String>) {
        let mut peer = ScriptedPeer(listener.accept().unwrap().0);
        let Body::Connect(connect) = peer.read() else { panic!("no handshake") };
        peer.write(Body::Connected(Connected { largest_message: Some(5) }));
        (peer, connect.proxy_target)
    }

    /// Plays a proxy up to the point where a producer is ready.
    fn accept_producer(listener: &TcpListener) -> ScriptedPeer {
        let (mut lookups, target) = ScriptedPeer::accept(listener);
        let (Body::Lookup(lookup), None) = (lookups.read(), target) else { panic!("no lookup") };
        lookups.write(Body::LookupReply(LookupReply {
            url: Some("pulsar://hidden.invalid:6650".into()),
            answer: Some(1),
            request: lookup.request,
            via_proxy: Some(true),
            ..LookupReply::default()
        }));
        let (mut peer, target) = ScriptedPeer::accept(listener);
        assert_eq!(target.as_deref(), Some("hidden.invalid:6650"));
        let Body::Produce(produce) = peer.read() else { panic!("no producer") };
        peer.write(Body::Ping(Empty {}));
        assert_eq!(peer.read(), Body::Pong(Empty {}));
        peer.write(Body::ProducerReady(ProducerReady { request: produce.request, ..ProducerReady::default() }));
        peer
    }

    fn read(&mut self) -> Body {
        let mut bytes = vec![0; 4];
        self.0.read_exact(&mut bytes).unwrap();
        bytes.resize(4 + u32::from_be_bytes(bytes[..].try_into().unwrap()) as usize, 0);
        self.0.read_exact(&mut bytes[4..]).unwrap();
        frame::parse(&bytes).unwrap().unwrap().body.unwrap()
    }

    fn write(&mut self, body: Body) {
        let mut bytes = Vec::new();
        frame::encode(body, &[], &mut bytes);
        self.0.write_all(&bytes).unwrap();
    }

    fn expect_then_confirm(&mut self, expected: &[u64], confirmed: &[u64]) {
        for &sequence in expected {
            assert!(matches!(self.read(), Body::Send(send) if send.sequence == sequence));
        }
        for &sequence in confirmed {
            self.write(Body::Receipt(Receipt { sequence, id: EntryId { ledger: 7, entry: sequence as i64 } }));
        }
    }
}

struct Unlimited;

impl Pace for Unlimited {
    fn admit(&self, wanted: usize) -> Result<usize, Error> {
        Ok(wanted)
    }

    fn stored(&self, _count: usize) {}
}

/// The release that is made of a broker which has just these routes, by the ends of their paths.
fn version_with(routes: &'static [&'static str]) -> Result<String, Error> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let status =
                if routes.iter().any(|route| head[0].ends_with(&format!("/{route} HTTP/1.1"))) { 204 } else { 404 };
            write!(stream, "HTTP/1.1 {status} \r\nConnection: close\r\nContent-Length: 0\r\n\r\n").unwrap();
        }
    });
    Cluster::connect(&url, &Access::default()).map(|cluster| cluster.version().to_owned())
}

/// Maven Central lacks a part of 2.6, so no live test has it. A standalone's load report is empty.
#[test]
fn a_release_without_a_version_route_is_told_by_its_other_routes() {
    assert_eq!(version_with(&["load-report", "backlog"]), Ok("2.6.x".into()));
    assert_eq!(version_with(&["backlog", "publishRate"]), Ok("2.7.0".into()));
    for routes in [&["backlog", "publishRate", "maxMessageSize", "subscriptionTypesEnabled"][..], &[]] {
        assert!(version_with(routes).unwrap_err().has_status(404));
    }
}

#[test]
fn a_producer_goes_through_a_proxy_answers_pings_and_resends_from_a_missing_receipt() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let proxy = thread::spawn(move || {
        let mut first = ScriptedPeer::accept_producer(&listener);
        first.expect_then_confirm(&[0, 1, 2], &[0, 2]);
        let mut second = ScriptedPeer::accept_producer(&listener);
        second.expect_then_confirm(&[1, 2], &[1, 2]);
        let Body::CloseProducer(close) = second.read() else { panic!("no close") };
        second.write(Body::Success(Success { request: close.request }));
    });

    let access = Access { broker_url: Some(format!("pulsar://{address}")), ..Access::default() };
    let cluster = Cluster::prepare(&format!("http://{address}"), &access).unwrap();
    let messages = ["a", "b", "c"].map(|key| Outgoing { key, payload: b"event", confined_to: None });
    let last = cluster.publish(&LogName { namespace: "t/n".into(), partition: None }, "{}", &messages, &Unlimited);
    proxy.join().unwrap();
    assert_eq!(last, Ok(Some(Position { ledger: 7, entry: 2 })));
}

/// A role that may not see the brokers' settings learns the limit only here.
#[test]
fn nothing_is_sent_if_a_message_is_past_the_brokers_limit() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let proxy = thread::spawn(move || BufReader::new(ScriptedPeer::accept_producer(&listener).0).bytes().count());
    let access = Access { broker_url: Some(format!("pulsar://{address}")), ..Access::default() };
    let cluster = Cluster::prepare(&format!("http://{address}"), &access).unwrap();
    let messages = ["fits!", "larger"].map(|key| Outgoing { key, payload: key.as_bytes(), confined_to: None });
    let last = cluster.publish(&LogName { namespace: "t/n".into(), partition: None }, "{}", &messages, &Unlimited);
    assert_eq!(last, Err(Error::TooLarge { key: "larger".into(), bytes: 6, limit: 5 }));
    assert_eq!(proxy.join().unwrap(), 0);
}

#[test]
fn an_answer_past_the_limit_is_refused_and_not_asked_for_again() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let server = thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).for_each(drop);
        write!(stream, "HTTP/1.1 200 \r\nContent-Length: {}\r\n\r\n[", crate::limits::ADMIN_ANSWER_BYTES + 1).unwrap();
    });
    let refusal = Cluster::prepare(&url, &Access::default()).unwrap().tenants().unwrap_err();
    server.join().unwrap();
    assert!(matches!(&refusal, Error::Protocol { what, .. } if what.contains("past the limit")), "{refusal}");
}
