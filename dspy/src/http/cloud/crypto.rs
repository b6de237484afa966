//! The hashes and signatures that `reqsign` needs, from the library that TLS already uses.

use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RSA_PSS_SHA256, RsaEncoding, RsaKeyPair};
use aws_lc_rs::{digest, hmac, rand};
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{Error, Result};
use rustls_pki_types::PrivateKeyDer;
use rustls_pki_types::pem::PemObject;

#[derive(Debug)]
pub(super) struct AwsLc;

impl CryptoProvider for AwsLc {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        to_array(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        to_array(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        to_array(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key), input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        to_array(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }

    fn rsa_pkcs1v15_sha256_sign(&self, key_pem: &[u8], message: &[u8]) -> Result<Vec<u8>> {
        sign_with_rsa(&RSA_PKCS1_SHA256, key_pem, message)
    }

    fn rsa_pss_sha256_sign(&self, key_pem: &[u8], message: &[u8]) -> Result<Vec<u8>> {
        sign_with_rsa(&RSA_PSS_SHA256, key_pem, message)
    }

    fn fill_random(&self, bytes: &mut [u8]) -> Result<()> {
        rand::fill(bytes).map_err(|_| Error::unexpected("the system gave no random bytes"))
    }
}

fn to_array<const N: usize>(hash: impl AsRef<[u8]>) -> Result<[u8; N]> {
    hash.as_ref().try_into().map_err(|_| Error::unexpected("a hash has the wrong length"))
}

fn sign_with_rsa(
    padding: &'static dyn RsaEncoding,
    key_pem: &[u8],
    message: &[u8],
) -> Result<Vec<u8>> {
    let key = match PrivateKeyDer::from_pem_slice(key_pem) {
        Ok(PrivateKeyDer::Pkcs8(key)) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok(),
        Ok(PrivateKeyDer::Pkcs1(key)) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok(),
        _ => None,
    };
    let unusable = || Error::credential_invalid("the private key is not a usable RSA key in PEM");
    let key = key.ok_or_else(unusable)?;
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(padding, &rand::SystemRandom::new(), message, &mut signature)
        .map_err(|_| unusable())?;
    Ok(signature)
}
