//! Requests to the admin API. Redirects are followed here, as brokers need method, body and token repeated.

use std::io::Read;

use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::{self, Method, header};

use super::access::Credentials;
use super::error::TIMED_OUT;
use super::{Address, Cluster, Error};
use crate::limits;

pub const USER_AGENT: &str = concat!("ledgerlift-", env!("CARGO_PKG_VERSION"));
const MOST_REDIRECTS: usize = 10;
const IDLE_CONNECTIONS: usize = 32;
/// Brokers with `strictAuthMethod` refuse a request without it.
const LOGIN_METHOD: &str = "X-Pulsar-Auth-Method-Name";

pub fn agent(credentials: &Credentials) -> ureq::Agent {
    ureq::Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        // The binary protocol cannot use an HTTP proxy, so one named by the environment is not meant for the cluster.
        .proxy(None)
        .max_idle_connections(IDLE_CONNECTIONS)
        .max_idle_connections_per_host(IDLE_CONNECTIONS)
        .user_agent(USER_AGENT)
        .tls_config(credentials.tls.http.clone())
        .build()
        .new_agent()
}

pub struct Request {
    /// Completes "could not ...".
    action: String,
    method: Method,
    root: &'static str,
    /// Already escaped.
    path: String,
    body: Option<String>,
}

impl Request {
    pub fn get(action: impl Into<String>, path: impl Into<String>) -> Self {
        Request { action: action.into(), method: Method::GET, root: "admin/v2", path: path.into(), body: None }
    }

    pub fn change(action: String, method: Method, path: String, body: Option<Value>) -> Self {
        Request { method, body: body.as_ref().map(Value::to_string), ..Request::get(action, path) }
    }

    /// For the few routes that take a string without JSON's quotes.
    pub fn with_text(self, text: String) -> Self {
        Request { body: Some(text), ..self }
    }

    pub fn under(self, root: &'static str) -> Self {
        Request { root, ..self }
    }
}

/// The head and the body of an answer, whatever its status.
type Exchanged = (http::response::Parts, Vec<u8>);

pub struct Response {
    url: String,
    pub body: Vec<u8>,
}

impl Response {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        if !limits::has_few_json_values(&self.body) {
            let (objects, values) = (limits::JSON_OBJECTS, limits::JSON_VALUES);
            return Err(self.unexpected(&format!("JSON past the limit of {objects} objects or {values} values")));
        }
        // The parser's message is left out, since it can quote a secret in the body.
        serde_json::from_slice(&self.body).map_err(|_| self.unexpected("an answer that is not the expected JSON"))
    }

    pub fn unexpected(&self, what: &str) -> Error {
        Error::Protocol { url: self.url.clone(), what: what.into() }
    }
}

impl Cluster {
    pub(super) fn call(&self, request: &Request) -> Result<Response, Error> {
        self.retry_policy.retry(|| self.call_once(request))
    }

    pub(super) fn call_once(&self, request: &Request) -> Result<Response, Error> {
        self.rate_limit.iter().try_for_each(|limit| limit.wait(1, &self.retry_policy))?;
        self.admin.fail_over(|host| self.call_host(host, request))
    }

    fn call_host(&self, host: &Address, request: &Request) -> Result<Response, Error> {
        let (mut server, mut url) = (host.clone(), format!("{host}/{}/{}", request.root, request.path));
        for _ in 0..MOST_REDIRECTS {
            let (head, body) = self.exchange_logged_in(request, &server, &url)?;
            let location = head.headers.get(header::LOCATION).and_then(|value| value.to_str().ok());
            match location.filter(|_| head.status.is_redirection()) {
                Some(path) if path.starts_with('/') => url = format!("{}{path}", server.origin()),
                Some(location) => {
                    let next = Address::admin(&origin_of(location))?;
                    next.no_weaker_than(&server)?;
                    (server, url) = (next, location.to_owned());
                }
                None if head.status.is_success() => return Ok(Response { url, body }),
                None => return Err(self.failure(request, head.status.as_u16(), &body)),
            }
        }
        Err(Error::Unreachable { url: self.url(), cause: "the brokers keep redirecting to each other".into() })
    }

    /// Tries once more if the token was not accepted, and there is a newer one.
    fn exchange_logged_in(&self, request: &Request, server: &Address, url: &str) -> Result<Exchanged, Error> {
        let attempt = || {
            let token = self.credentials.current_token()?;
            let exchanged = self.exchange(request, url, self.credentials.method(server.secure), token.as_deref());
            Ok::<_, Error>((exchanged.map_err(|error| transport_error(server.origin(), error))?, token))
        };
        let ((head, body), token) = attempt()?;
        // A route gives a `reason` to a role that lacks a right. The filter before it, which checks the login, does not.
        let lacks_a_right = || serde_json::from_slice::<Value>(&body).is_ok_and(|json| json["reason"].is_string());
        if head.status == 401 && !lacks_a_right() && self.credentials.replace_token(token.as_deref())? {
            return Ok(attempt()?.0);
        }
        Ok((head, body))
    }

    fn exchange(
        &self,
        request: &Request,
        url: &str,
        login_method: Option<&str>,
        token: Option<&str>,
    ) -> Result<Exchanged, ureq::Error> {
        let mut builder = http::Request::builder().method(request.method.clone()).uri(url);
        if let Some(method) = login_method {
            builder = builder.header(LOGIN_METHOD, method);
        }
        if let Some(token) = token {
            builder = builder.header(header::AUTHORIZATION, format!("Bearer {token}"));
        }
        let (head, mut body) = if [Method::GET, Method::OPTIONS].contains(&request.method) {
            self.run(builder.body(())?)?
        } else {
            let body = request.body.as_deref().unwrap_or_default();
            self.run(builder.header(header::CONTENT_TYPE, "application/json").body(body)?)?
        };
        let mut answer = Vec::new();
        if body.content_length() <= Some(limits::ADMIN_ANSWER_BYTES) {
            body.as_reader().take(limits::ADMIN_ANSWER_BYTES).read_to_end(&mut answer)?;
        }
        if body.content_length().unwrap_or(answer.len() as u64) >= limits::ADMIN_ANSWER_BYTES {
            return Err(ureq::Error::BodyExceedsLimit(limits::ADMIN_ANSWER_BYTES));
        }
        Ok((head, answer))
    }

    fn run(
        &self,
        request: http::Request<impl ureq::AsSendBody>,
    ) -> Result<(http::response::Parts, ureq::Body), ureq::Error> {
        let request = self.agent.configure_request(request).timeout_global(Some(self.retry_policy.timeout)).build();
        Ok(self.agent.run(request)?.into_parts())
    }

    fn failure(&self, request: &Request, status: u16, body: &[u8]) -> Error {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let text = String::from_utf8_lossy(body);
        let reason = self.credentials.scrub(json["reason"].as_str().or(json["message"].as_str()).unwrap_or(&text));
        let action = request.action.clone();
        // Some releases wrap a refusal in a 500.
        let wrapped = status == 500 && ["Unauthorized", "not authorized"].iter().any(|words| reason.contains(words));
        if matches!(status, 401 | 403) || wrapped {
            Error::Denied { action, reason }
        } else {
            Error::Status { action, status, reason }
        }
    }
}

fn origin_of(url: &str) -> String {
    url.splitn(4, '/').take(3).collect::<Vec<_>>().join("/")
}

pub fn transport_error(url: String, error: ureq::Error) -> Error {
    match error {
        ureq::Error::Io(error) => Error::from_io(url, &error),
        ureq::Error::Rustls(_) | ureq::Error::Tls(_) => Error::Tls { url, cause: error.to_string() },
        ureq::Error::Timeout(_) => Error::Unreachable { url, cause: TIMED_OUT.into() },
        ureq::Error::BodyExceedsLimit(limit) => {
            Error::Protocol { url, what: format!("an answer past the limit of {limit} bytes") }
        }
        other => Error::Unreachable { url, cause: other.to_string() },
    }
}
