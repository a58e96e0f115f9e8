//! Signs requests with the system's OpenSSL. `object_store` would otherwise bring a second library of cryptography.

use object_store::client::{CryptoProvider, DigestAlgorithm, DigestContext, HmacContext, Signer, SigningAlgorithm};
use object_store::{Error, Result};
use openssl::hash::MessageDigest;
use openssl::sha::Sha256;

#[derive(Debug)]
pub struct OpenSsl;

impl CryptoProvider for OpenSsl {
    fn digest(&self, _: DigestAlgorithm) -> Result<Box<dyn DigestContext>> {
        Ok(Box::new(Digest { hasher: Sha256::new(), result: [0; 32] }))
    }

    fn hmac(&self, _: DigestAlgorithm, secret: &[u8]) -> Result<Box<dyn HmacContext>> {
        Ok(Box::new(Hmac { key: secret.to_vec(), text: Vec::new(), result: Vec::new() }))
    }

    fn sign(&self, _: SigningAlgorithm, _: &[u8]) -> Result<Box<dyn Signer>> {
        Err(Error::NotSupported { source: "S3 signs with no private key".into() })
    }
}

struct Digest {
    hasher: Sha256,
    result: [u8; 32],
}

impl DigestContext for Digest {
    fn update(&mut self, data: &[u8]) {
        self.hasher.update(data);
    }

    fn finish(&mut self) -> Result<&[u8]> {
        self.result = self.hasher.clone().finish();
        Ok(&self.result)
    }
}

struct Hmac {
    key: Vec<u8>,
    text: Vec<u8>,
    result: Vec<u8>,
}

impl HmacContext for Hmac {
    fn update(&mut self, data: &[u8]) {
        self.text.extend_from_slice(data);
    }

    fn finish(&mut self) -> Result<&[u8]> {
        let signed = leat_aws::hmac(MessageDigest::sha256(), &self.key, &self.text);
        self.result = signed.map_err(|cause| Error::Generic { store: "S3", source: cause.into() })?;
        Ok(&self.result)
    }
}
