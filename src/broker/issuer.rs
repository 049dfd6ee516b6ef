//! Gets tokens from an OAuth 2 issuer, with client credentials.

use std::sync::OnceLock;
use std::time::Duration;

use oauth2::basic::{
    BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse, BasicTokenType,
};
use oauth2::url::Url;
use oauth2::{
    AccessToken, AuthType, ClientId, ClientSecret, HttpRequest, HttpResponse, RefreshToken, RequestTokenError, Scope,
    StandardRevocableToken, TokenResponse, TokenUrl,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::access::{read_text, unusable};
use super::error::summarize;
use super::http::{USER_AGENT, transport_error};
use super::login::{OAuth2Key, OAuth2Settings};
use super::{Access, Error, RetryPolicy, tls};

const LONGEST_ANSWER: u64 = 1 << 20;

type Client = oauth2::Client<
    BasicErrorResponse,
    Issued,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
>;

pub struct Issuer {
    url: Url,
    settings: OAuth2Settings,
    key: KeyFile,
    agent: ureq::Agent,
    token_endpoint: OnceLock<TokenUrl>,
}

#[derive(Deserialize)]
struct KeyFile {
    client_id: ClientId,
    client_secret: ClientSecret,
    issuer_url: Option<String>,
}

/// Like Pulsar's client, it does without `token_type`, and takes `expires_in` as text too, which is how Azure sends it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Issued {
    access_token: AccessToken,
    #[serde(default)]
    expires_in: Value,
}

impl TokenResponse for Issued {
    type TokenType = BasicTokenType;

    fn access_token(&self) -> &AccessToken {
        &self.access_token
    }

    fn token_type(&self) -> &BasicTokenType {
        &BasicTokenType::Bearer
    }

    fn expires_in(&self) -> Option<Duration> {
        self.expires_in.as_u64().or_else(|| self.expires_in.as_str()?.parse().ok()).map(Duration::from_secs)
    }

    fn refresh_token(&self) -> Option<&RefreshToken> {
        None
    }

    fn scopes(&self) -> Option<&Vec<Scope>> {
        None
    }
}

impl KeyFile {
    /// The parser's message is left out, since it can quote the secret.
    fn read(key: &OAuth2Key) -> Result<Self, Error> {
        match key {
            OAuth2Key::File(path) => serde_json::from_str(&read_text(path)?)
                .map_err(|_| unusable(path, "it should be JSON with a client_id and a client_secret")),
            OAuth2Key::Inline(json) => serde_json::from_str(json)
                .map_err(|_| Error::Credentials("the privateKey should be JSON with a client_id and a client_secret")),
        }
    }
}

fn parse_url(text: &str) -> Option<Url> {
    let is_fit = |url: &Url| matches!(url.scheme(), "http" | "https") && !url.authority().contains('@');
    Url::parse(text).ok().filter(is_fit)
}

impl Issuer {
    /// Reads the key. Nothing is asked yet.
    pub fn new(settings: &OAuth2Settings, access: &Access) -> Result<Self, Error> {
        let key = KeyFile::read(&settings.key)?;
        let wrong = |problem| Error::Url { what: "issuerUrl", problem, example: "https://auth.example.com/" };
        let url = settings.issuer_url.as_ref().or(key.issuer_url.as_ref()).ok_or(wrong("is missing"))?;
        let url = parse_url(url).ok_or(wrong("is malformed"))?;
        let authorities = settings.tls_ca.iter().chain(&access.tls_ca);
        let agent = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .https_only(url.scheme() == "https")
            .timeout_global(Some(RetryPolicy::new(access).timeout))
            .user_agent(USER_AGENT)
            .tls_config(tls::beside_the_systems(authorities)?)
            .build()
            .new_agent();
        Ok(Issuer { url, settings: settings.clone(), key, agent, token_endpoint: OnceLock::new() })
    }

    /// One try.
    pub fn issue(&self) -> Result<Issued, Error> {
        // Pulsar's client sends the secret in the body too.
        let client = Client::new(self.key.client_id.clone())
            .set_client_secret(self.key.client_secret.clone())
            .set_auth_type(AuthType::RequestBody)
            .set_token_uri(self.token_endpoint()?);
        let mut request = client.exchange_client_credentials().add_scopes(self.settings.scope.clone().map(Scope::new));
        if let Some(audience) = &self.settings.audience {
            request = request.add_extra_param("audience", audience);
        }
        request.request(&|request: HttpRequest| self.exchange(request)).map_err(|error| match error {
            RequestTokenError::Request(error) => error,
            RequestTokenError::ServerResponse(refusal) => self.refusal(&format!("it answered {refusal}")),
            _ => self.refusal("its token endpoint answered with neither a token nor a reason"),
        })
    }

    fn token_endpoint(&self) -> Result<TokenUrl, Error> {
        if let Some(known) = self.token_endpoint.get() {
            return Ok(known.clone());
        }
        let mut place = self.url.clone();
        place.set_path(&self.settings.metadata_path_for(self.url.path()));
        let request = ureq::http::Request::get(place.as_str()).body(());
        let answer = self.exchange(request.map_err(|_| self.refusal("its URL is malformed"))?)?;
        let description: Value = serde_json::from_slice(answer.body()).unwrap_or_default();
        let endpoint = description["token_endpoint"].as_str().and_then(parse_url).ok_or_else(|| {
            self.refusal(&format!("{place} answered {}, and names no token_endpoint", answer.status().as_u16()))
        })?;
        if self.url.scheme() == "https" && endpoint.scheme() != "https" {
            return Err(self.refusal("its token_endpoint is not encrypted, and would get the client's secret"));
        }
        Ok(self.token_endpoint.get_or_init(|| TokenUrl::from_url(endpoint)).clone())
    }

    fn exchange(&self, request: ureq::http::Request<impl ureq::AsSendBody>) -> Result<HttpResponse, Error> {
        let server = format!("the OAuth 2 issuer at {}", request.uri().authority().map_or("", |host| host.as_str()));
        let failed = |error| match transport_error(server.clone(), error) {
            Error::Tls { cause, .. } => self.refusal(&format!("TLS failed: {cause}. trustCertsFilePath names its CA")),
            other => other,
        };
        let (head, mut body) = self.agent.run(request).map_err(failed)?.into_parts();
        let body = body.with_config().limit(LONGEST_ANSWER).read_to_vec().map_err(failed)?;
        if head.status.is_server_error() || head.status == 429 {
            return Err(Error::Unreachable { url: server, cause: format!("status {}", head.status) });
        }
        Ok(HttpResponse::from_parts(head, body))
    }

    /// The issuer's words may quote the request, as it was meant or as it was sent.
    fn refusal(&self, words: &str) -> Error {
        let secret = self.key.client_secret.secret();
        let as_sent: String = oauth2::url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        let forms = [secret, &as_sent].into_iter().filter(|form| !form.is_empty());
        let cause = summarize(&forms.fold(words.to_owned(), |words, form| words.replace(form, "(secret)")));
        Error::NoToken { issuer: self.url.to_string(), cause }
    }
}
