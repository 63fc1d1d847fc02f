//! Certificates to trust, from PEM, PKCS#12 and JKS files.

mod jks;

use std::path::Path;

use p12_keystore::{KeyStore, KeyStoreEntry, Pkcs12ImportPolicy};
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

use crate::{Error, Result};

const JKS_MAGIC: [u8; 4] = [0xFE, 0xED, 0xFE, 0xED];
/// Every PKCS#12 file is one DER sequence.
const DER_SEQUENCE: u8 = 0x30;

/// The only certificates that a client trusts.
#[derive(Clone)]
pub struct Trust(pub(crate) Vec<CertificateDer<'static>>);

impl Trust {
    /// Reads a trust store. Its content tells its format, since Java writes PKCS#12 into files
    /// called `.jks`. Only PKCS#12 needs `password`.
    pub fn load(path: &Path, password: &str) -> Result<Self> {
        let refused = |cause: &dyn std::fmt::Display| {
            Error::invalid(format!("cannot use the trust store {}: {cause}", path.display()))
                .fix("Give a PEM, PKCS#12 or JKS file of CA certificates, and its password if it has one.")
        };
        let bytes = std::fs::read(path).map_err(|error| refused(&error))?;
        let certificates: Result<Vec<_>, _> = match &bytes[..] {
            jks if jks.starts_with(&JKS_MAGIC) => jks::trusted_certificates(jks)
                .ok_or_else(|| refused(&"it is damaged"))?
                .into_iter()
                .map(|der| Ok(der.to_vec().into()))
                .collect(),
            [DER_SEQUENCE, ..] => {
                let store = KeyStore::from_pkcs12(&bytes, password, Pkcs12ImportPolicy::Raw)
                    .map_err(|error| refused(&error))?;
                let trusted = store.entries().filter_map(|(_, entry)| match entry {
                    KeyStoreEntry::Certificate(certificate) => {
                        Some(Ok(certificate.as_der().to_vec().into()))
                    }
                    _ => None,
                });
                trusted.collect()
            }
            pem => CertificateDer::pem_slice_iter(pem).collect(),
        };
        match certificates.map_err(|error| refused(&error))? {
            none if none.is_empty() => Err(refused(&"it holds no certificate")),
            certificates => Ok(Self(certificates)),
        }
    }
}
