//! A login as Pulsar's own tools take it: the name of a plugin, and its parameters.

use std::collections::BTreeMap;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine as _};
use percent_encoding::percent_decode_str;
use serde_json::Value;

const OPENID_METADATA: &str = "/.well-known/openid-configuration";
const OAUTH2_METADATA: &str = "/.well-known/oauth-authorization-server";

/// It has no `Debug`, as it can hold secrets.
pub enum Login {
    Nobody,
    Token(String),
    TokenFile(PathBuf),
    Certificate { certificate: PathBuf, key: PathBuf },
    OAuth2(OAuth2Settings),
}

/// The parameters of `AuthenticationOAuth2`.
#[derive(Clone)]
pub struct OAuth2Settings {
    /// By default the key file's `issuer_url`.
    pub issuer_url: Option<String>,
    pub key: OAuth2Key,
    pub audience: Option<String>,
    pub scope: Option<String>,
    /// More certificates to trust for the issuer.
    pub tls_ca: Option<PathBuf>,
    /// Where below the issuer its description is.
    pub metadata_path: String,
}

/// The JSON with a `client_id` and a `client_secret`.
#[derive(Clone)]
pub enum OAuth2Key {
    File(PathBuf),
    Inline(String),
}

impl Login {
    /// `plugin` is a Java class, or just the end of its name. The error never quotes a value, which could be a secret.
    pub fn parse(plugin: &str, params: &str) -> Result<Self, String> {
        let class = plugin.trim().rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
        let (params, named) = (params.trim(), named_params(params));
        let required =
            |name: &str| named.get(name).cloned().ok_or_else(|| format!("the login's parameters have no {name}"));
        let oauth2 = |metadata_path: &str| {
            Ok(Login::OAuth2(OAuth2Settings {
                key: OAuth2Key::parse(&required("privateKey")?)?,
                issuer_url: named.get("issuerUrl").cloned(),
                audience: named.get("audience").cloned(),
                scope: named.get("scope").cloned(),
                tls_ca: named.get("trustCertsFilePath").map(|text| path(text)),
                metadata_path: named.get("wellKnownMetadataPath").map_or(metadata_path, String::as_str).to_owned(),
            }))
        };
        match class.trim_start_matches("authentication") {
            "" | "disabled" => Ok(Login::Nobody),
            "token" if params.starts_with("file:") => Ok(Login::TokenFile(path(params))),
            "token" if params.starts_with('{') => required("token").map(Login::Token),
            "token" => Ok(Login::Token(params.to_owned())),
            "tls" => Ok(Login::Certificate {
                certificate: path(&required("tlsCertFile")?),
                key: path(&required("tlsKeyFile")?),
            }),
            "oauth2" => oauth2(OPENID_METADATA),
            "oauth2standardauthzserver" => oauth2(OAUTH2_METADATA),
            _ => Err(
                "the login's plugin is none of AuthenticationToken, AuthenticationTls and AuthenticationOAuth2; get a \
                      token from your provider and use --token-file"
                    .into(),
            ),
        }
    }

    /// Parameters that say the same, or `None` if they would hold a secret. Any that are not understood are left out.
    pub fn printable_params(&self) -> Option<String> {
        let text = |path: &PathBuf| Some(path.to_string_lossy().into_owned());
        let named = match self {
            Login::Nobody | Login::Token(_) | Login::OAuth2(OAuth2Settings { key: OAuth2Key::Inline(_), .. }) => {
                return None;
            }
            Login::TokenFile(file) => return Some(format!("file:{}", text(file)?.replace('%', "%25"))),
            Login::Certificate { certificate, key } => {
                vec![("tlsCertFile", text(certificate)), ("tlsKeyFile", text(key))]
            }
            Login::OAuth2(settings @ OAuth2Settings { key: OAuth2Key::File(file), .. }) => vec![
                ("privateKey", text(file)),
                ("issuerUrl", settings.issuer_url.clone()),
                ("audience", settings.audience.clone()),
                ("scope", settings.scope.clone()),
                ("trustCertsFilePath", settings.tls_ca.as_ref().and_then(text)),
                ("wellKnownMetadataPath", Some(settings.metadata_path.clone()).filter(|path| path != OPENID_METADATA)),
            ],
        };
        Some(named.into_iter().filter_map(|(name, value)| Some((name, value?))).collect::<Value>().to_string())
    }
}

impl OAuth2Settings {
    /// As `DefaultMetadataResolver` has it: OpenID's path goes after the issuer's own, and any other before it.
    pub fn metadata_path_for(&self, issuer_path: &str) -> String {
        let issuer_path = issuer_path.trim_end_matches('/');
        match self.metadata_path == OPENID_METADATA {
            true => format!("{issuer_path}{OPENID_METADATA}"),
            false => format!("{}{issuer_path}", self.metadata_path),
        }
    }
}

impl OAuth2Key {
    /// A path, a `file:` URL or a `data:` URL.
    fn parse(text: &str) -> Result<Self, String> {
        let Some(data) = text.strip_prefix("data:") else {
            // Taken for a file's name, the key itself would be printed.
            return Ok(if text.starts_with('{') {
                OAuth2Key::Inline(text.into())
            } else {
                OAuth2Key::File(path(text))
            });
        };
        let decoded = data.split_once(',').and_then(|(kind, content)| match kind.ends_with(";base64") {
            true => BASE64_STANDARD_NO_PAD.decode(content.trim_end_matches('=')).ok(),
            false => Some(percent_decode_str(content).collect()),
        });
        let json = decoded.and_then(|bytes| String::from_utf8(bytes).ok());
        json.map(OAuth2Key::Inline).ok_or("the login's privateKey should be data:application/json;base64,...".into())
    }
}

/// The values of `{"a": "x", "b": "y"}` or `a:x,b:y` that are not empty.
fn named_params(params: &str) -> BTreeMap<String, String> {
    let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let mut named: BTreeMap<_, _> = match serde_json::from_str::<BTreeMap<String, Option<Value>>>(params) {
        Ok(object) => object.into_iter().filter_map(|(name, value)| Some((name, text(value?)))).collect(),
        Err(_) => {
            let pairs = params.split(',').filter_map(|pair| pair.split_once(':'));
            pairs.map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned())).collect()
        }
    };
    named.retain(|_, value| !value.trim().is_empty());
    named
}

fn path(text: &str) -> PathBuf {
    match text.strip_prefix("file://").or(text.strip_prefix("file:")) {
        Some(encoded) => percent_decode_str(encoded).decode_utf8_lossy().into_owned().into(),
        None => text.trim().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OAUTH2: &str = "org.apache.pulsar.client.impl.auth.oauth2.AuthenticationOAuth2";

    #[test]
    fn every_form_of_parameters_is_understood_and_can_be_repeated() {
        let certificate = r#"{"tlsCertFile":"/c","tlsKeyFile":"/k"}"#;
        let oauth2 = r#"{"audience":"urn:a","issuerUrl":"https://i/x","privateKey":"/my key"}"#;
        for (plugin, given, meant) in [
            ("AuthenticationToken", "file:///etc/my%20token%25", "file:/etc/my token%25"),
            ("AuthenticationTls", "tlsCertFile:/c, tlsKeyFile:/k", certificate),
            ("tls", r#"{"tlsCertFile":"/c","tlsKeyFile":"file:///k"}"#, certificate),
            (OAUTH2, "privateKey:file:///my%20key,issuerUrl:https://i/x,audience:urn:a,scope:", oauth2),
            (
                "OAuth2",
                &oauth2.replace('}', r#","type":"client_credentials","scope":null,"clientSecret":"s"}"#),
                oauth2,
            ),
        ] {
            for params in [given, meant] {
                assert_eq!(Login::parse(plugin, params).unwrap().printable_params().as_deref(), Some(meant));
            }
        }
    }

    #[test]
    fn a_secret_among_the_parameters_is_understood_and_not_repeated() {
        let key = r#"{"client_id":"a"}"#;
        for given in [
            r#""data:application/json;base64,eyJjbGllbnRfaWQiOiJhIn0=""#,
            r#""data:application/json,%7B%22client_id%22:%22a%22%7D""#,
            key,
        ] {
            let login = Login::parse(OAUTH2, &format!(r#"{{"privateKey":{given}}}"#)).unwrap();
            assert!(
                matches!(&login, Login::OAuth2(OAuth2Settings { key: OAuth2Key::Inline(json), .. }) if json == key)
            );
            assert_eq!(login.printable_params(), None);
        }
        let login = Login::parse("token", r#"{"token": "abc"}"#).unwrap();
        assert!(matches!(&login, Login::Token(token) if token == "abc") && login.printable_params().is_none());
    }

    #[test]
    fn what_cannot_be_used_is_named_without_its_secret() {
        for (plugin, params, cause) in [
            ("AuthenticationTls", "hunter2", "no tlsCertFile"),
            (OAUTH2, r#"{"privateKey":"hunter2"#, "no privateKey"),
            (OAUTH2, r#"{"privateKey":"data:application/json;base64,hunter2!"}"#, "should be data:"),
            ("AuthenticationSasl", "hunter2", "--token-file"),
        ] {
            let problem = Login::parse(plugin, params).err().unwrap();
            assert!(problem.contains(cause) && !problem.contains("hunter2"), "{problem}");
        }
    }

    #[test]
    fn an_issuer_is_described_where_its_standard_says() {
        let place = |plugin| match Login::parse(plugin, "privateKey:k") {
            Ok(Login::OAuth2(settings)) => settings.metadata_path_for("/realms/a/"),
            _ => panic!("{plugin}"),
        };
        assert_eq!(place(OAUTH2), "/realms/a/.well-known/openid-configuration");
        assert_eq!(
            place("AuthenticationOAuth2StandardAuthzServer"),
            "/.well-known/oauth-authorization-server/realms/a"
        );
    }
}
