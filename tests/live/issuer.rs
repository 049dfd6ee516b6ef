//! An OAuth 2 issuer on loopback. Its tokens are signed with a cluster's own key, and last a few seconds.

use std::collections::BTreeMap;
use std::io::{BufRead as _, BufReader, Read as _, Write as _};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use hmac::{Hmac, Mac as _};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::lab::Lab;

pub const SECRET: &str = "hunter2+/=";
pub const AUDIENCE: &str = "urn:lab";
/// In seconds.
pub const LIFE: u64 = 4;

pub struct Issuer {
    pub url: String,
    pub issued: Arc<Mutex<Vec<String>>>,
}

impl Lab {
    pub fn token_key(&self) -> Vec<u8> {
        std::fs::read(self.root().join("token.key")).unwrap()
    }
}

/// A token for `role` that expires in that many seconds.
pub fn sign(key: &[u8], role: &str, life: u64) -> String {
    let expiry = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + life;
    let parts = [json!({"alg": "HS256"}), json!({"sub": role, "exp": expiry})];
    let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let signature = Hmac::<sha2::Sha256>::new_from_slice(key).unwrap().chain_update(&signed).finalize();
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature.into_bytes()))
}

impl Issuer {
    /// The client's id is its role. `expires_in` is what its answers say of a token's life.
    pub fn start(lab: &Lab, expires_in: Value) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let issuer =
            Issuer { url: format!("http://{}/realms/lab", listener.local_addr().unwrap()), issued: Arc::default() };
        let (url, issued, key) = (issuer.url.clone(), issuer.issued.clone(), lab.token_key());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (line, body) = read_request(&stream);
                let decode = |(name, value)| (name, percent_decode_str(value).decode_utf8_lossy());
                let form: BTreeMap<_, _> =
                    body.split('&').filter_map(|pair| pair.split_once('=')).map(decode).collect();
                let expected =
                    [("grant_type", "client_credentials"), ("client_secret", SECRET), ("audience", AUDIENCE)];
                let is_right = expected.iter().all(|(name, value)| form.get(name).is_some_and(|given| given == value));
                let (status, answer) = match line.trim_end().trim_end_matches(" HTTP/1.1") {
                    "GET /realms/lab/.well-known/openid-configuration" => {
                        (200, json!({"token_endpoint": format!("{url}/token")}))
                    }
                    "POST /realms/lab/token" if is_right => {
                        let token = sign(&key, &form["client_id"], LIFE);
                        issued.lock().unwrap().push(token.clone());
                        (200, json!({"access_token": token, "token_type": "Bearer", "expires_in": expires_in}))
                    }
                    // It quotes the request in both of its forms, as a careless issuer might.
                    "POST /realms/lab/token" => {
                        (401, json!({"error": "invalid_client", "error_description": format!("{body} {form:?}")}))
                    }
                    _ => (404, Value::Null),
                };
                let answer = answer.to_string();
                let head =
                    format!("Content-Type: application/json\r\nContent-Length: {}\r\nConnection: close", answer.len());
                write!(stream, "HTTP/1.1 {status} \r\n{head}\r\n\r\n{answer}").ok();
            }
        });
        issuer
    }
}

/// The first line and the body.
fn read_request(stream: &TcpStream) -> (String, String) {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = String::new();
    reader.take(length.unwrap_or(0)).read_to_string(&mut body).ok();
    (head.into_iter().next().unwrap_or_default(), body)
}
