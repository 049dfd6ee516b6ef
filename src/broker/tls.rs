//! One set of certificates, for both the admin API and the binary protocol.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::{CryptoProvider, KeyProvider};
use rustls::pki_types::pem::PemObject as _;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{Signer, SigningKey};
use rustls::{SignatureAlgorithm, SignatureScheme};
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

use super::access::{read_decoded, unusable};
use super::{Access, Error};

pub struct Tls {
    pub binary: Arc<rustls::ClientConfig>,
    pub http: TlsConfig,
    pub has_client_certificate: bool,
}

impl Tls {
    /// The system's roots are read only if the run is `secure`.
    pub fn load(access: &Access, secure: bool) -> Result<Self, Error> {
        let roots = match &access.tls_ca {
            Some(path) => certificates(path)?,
            None if secure => rustls_native_certs::load_native_certs().certs,
            None => Vec::new(),
        };
        let provider = Arc::new(CryptoProvider { key_provider: &UncheckedKeys, ..ring() });
        let http = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(provider.clone())
            .root_certs(RootCerts::new_with_certs(&for_http(&roots)));
        let mut store = rustls::RootCertStore::empty();
        store.add_parsable_certificates(roots);
        let binary = rustls::ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|_| Error::Credentials("this build has no usable TLS version"))?
            .with_root_certificates(store);

        let (binary, http) = match (&access.tls_cert, &access.tls_key) {
            (None, None) => (binary.with_no_client_auth(), http),
            (Some(certificate), Some(key)) => {
                let (chain, pem) = (certificates(certificate)?, read_decoded(key)?);
                let no_key = || no_pem(key, &pem, "unencrypted PEM private key");
                let http_key = PrivateKey::from_pem(&pem).map_err(|_| no_key())?;
                let http = http.client_cert(Some(ClientCert::new_with_certs(&for_http(&chain), http_key)));
                let binary_key = PrivateKeyDer::from_pem_slice(&pem).map_err(|_| no_key())?;
                require_match(&chain, binary_key.clone_key()).map_err(|problem| {
                    unusable(key, format!("it does not go with {}: {problem}", certificate.display()))
                })?;
                let binary = binary.with_client_auth_cert(chain, binary_key).map_err(|error| unusable(key, error))?;
                (binary, http)
            }
            _ => return Err(Error::Credentials("a client certificate needs both --tls-cert and --tls-key")),
        };
        Ok(Tls { binary: Arc::new(binary), http: http.build(), has_client_certificate: access.tls_cert.is_some() })
    }
}

#[allow(deprecated, reason = "ring builds with only a C compiler, and links statically")]
fn ring() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Loads keys that do not tell their public half. Given that, rustls parses the certificate to compare the two, and
/// refuses X.509 version 1, which Pulsar's TLS guide yields. [`require_match`] compares them instead.
#[derive(Debug)]
struct UncheckedKeys;

#[derive(Debug)]
struct UncheckedKey(Arc<dyn SigningKey>);

impl KeyProvider for UncheckedKeys {
    fn load_private_key(&self, key: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        Ok(Arc::new(UncheckedKey(ring().key_provider.load_private_key(key)?)))
    }
}

impl SigningKey for UncheckedKey {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        self.0.choose_scheme(offered)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        self.0.algorithm()
    }
}

/// A certificate of any version holds its public key byte for byte.
fn require_match(chain: &[CertificateDer<'_>], key: PrivateKeyDer<'static>) -> Result<(), String> {
    let key = ring().key_provider.load_private_key(key).map_err(|error| error.to_string())?;
    let is_in_first = |public: &[u8]| chain.first().is_some_and(|own| memchr::memmem::find(own, public).is_some());
    key.public_key().is_none_or(|public| is_in_first(&public)).then_some(()).ok_or("that is for another key".into())
}

/// For a server outside the cluster, which a public authority may have signed as well as one of these.
pub fn beside_the_systems<'a>(authorities: impl Iterator<Item = &'a PathBuf>) -> Result<TlsConfig, Error> {
    let mut roots = authorities.map(|path| certificates(path)).collect::<Result<Vec<_>, _>>()?.concat();
    roots.extend(rustls_native_certs::load_native_certs().certs);
    let builder = TlsConfig::builder().unversioned_rustls_crypto_provider(ring().into());
    Ok(builder.root_certs(RootCerts::new_with_certs(&for_http(&roots))).build())
}

/// The same certificates, for a connection to a server that is no broker.
pub fn tls_config(access: &Access) -> Result<Arc<rustls::ClientConfig>, Error> {
    Ok(Tls::load(access, true)?.binary)
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let pem = read_decoded(path)?;
    let parsed: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&pem).collect();
    parsed.ok().filter(|found| !found.is_empty()).ok_or_else(|| no_pem(path, &pem, "PEM certificate"))
}

/// A file that is not even text may be DER or a key store, or else PEM saved in another encoding.
fn no_pem(path: &Path, content: &[u8], wanted: &str) -> Error {
    match crate::encoding::require_text(content) {
        Ok(_) => unusable(path, format!("it holds no {wanted}")),
        Err(not_text) => unusable(path, format!("it holds no {wanted}. If it is meant to be PEM, {not_text}")),
    }
}

fn for_http(certificates: &[CertificateDer<'_>]) -> Vec<Certificate<'static>> {
    certificates.iter().map(|der| Certificate::from_der(der).to_owned()).collect()
}
