//! Certificates to trust, from PEM, PKCS#12 and JKS files.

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
            jks if jks.starts_with(&JKS_MAGIC) => from_jks(jks)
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

/// The trusted certificates of a version 2 key store. Its keys, and their chains, are passed over.
fn from_jks(mut rest: &[u8]) -> Option<Vec<&[u8]>> {
    const KEY: usize = 1;
    fn number(rest: &mut &[u8], width: usize) -> Option<usize> {
        Some(
            rest.split_off(..width)?
                .iter()
                .fold(0, |number, byte| number << 8 | usize::from(*byte)),
        )
    }
    fn sized<'a>(rest: &mut &'a [u8], width: usize) -> Option<&'a [u8]> {
        let length = number(rest, width)?;
        rest.split_off(..length)
    }
    fn certificate<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
        sized(rest, 2).and_then(|_kind| sized(rest, 4))
    }
    let (rest, mut trusted) = (&mut rest, Vec::new());
    let _magic_and_version = rest.split_off(..8)?;
    for _ in 0..number(rest, 4)? {
        let (tag, _alias, _date) = (number(rest, 4)?, sized(rest, 2)?, rest.split_off(..8)?);
        if tag == KEY {
            sized(rest, 4)?;
            (0..number(rest, 4)?).try_for_each(|_| certificate(rest).map(drop))?;
        } else {
            trusted.push(certificate(rest)?);
        }
    }
    Some(trusted)
}
