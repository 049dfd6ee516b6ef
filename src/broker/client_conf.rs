//! The settings of Pulsar's `client.conf` that say where a cluster is and how to log in.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::Error;
use super::access::{read_text, unusable};

#[derive(Default)]
pub struct ClientConf {
    pub admin_url: Option<String>,
    pub broker_url: Option<String>,
    pub listener_name: Option<String>,
    pub auth_plugin: Option<String>,
    pub auth_params: Option<String>,
    pub tls_ca: Option<PathBuf>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
}

impl ClientConf {
    /// The error never quotes a value, which could be a secret.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let mut settings = HashMap::new();
        java_properties::PropertiesIter::new_with_encoding(read_text(path)?.as_bytes(), encoding_rs::UTF_8)
            .read_into(|key, value| drop(settings.insert(key, value.trim().to_owned())))
            .map_err(|error| {
                unusable(path, format!("line {} is not a Java property", error.line_number().unwrap_or(1)))
            })?;
        let get = |key: &str| settings.get(key).filter(|value| !value.is_empty()).cloned();
        if get("useKeyStoreTls").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            let problem = "Java key stores are not supported; export PEM files for --tls-ca, --tls-cert and --tls-key";
            return Err(unusable(path, problem));
        }
        Ok(ClientConf {
            admin_url: get("webServiceUrl").or_else(|| get("serviceUrl")),
            broker_url: get("brokerServiceUrl"),
            listener_name: get("listenerName"),
            auth_plugin: get("authPlugin"),
            auth_params: get("authParams"),
            tls_ca: get("tlsTrustCertsFilePath").map(PathBuf::from),
            tls_cert: get("tlsCertificateFilePath").map(PathBuf::from),
            tls_key: get("tlsKeyFilePath").map(PathBuf::from),
        })
    }
}
