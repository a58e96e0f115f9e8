//! HTTP's `Content-Encoding`, for the requests that `http` takes and the responses that `http-request` gets.

use std::io::{self, Read};

use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};

/// The codings that can be decoded, as `Accept-Encoding` lists them.
pub const SUPPORTED: &str = "gzip, deflate, zstd";
/// 8 MiB, the largest window that HTTP allows a zstd sender (RFC 9659). The decoder allocates what a frame asks for.
const ZSTD_WINDOW_LOG: u32 = 23;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Gzip,
    Deflate,
    Zstd,
}

impl Compression {
    /// From the values of a message's `Content-Encoding` headers. A body that was compressed twice is refused, since
    /// each layer multiplies the work that a few bytes can cause.
    pub fn declared<'a>(values: impl IntoIterator<Item = &'a [u8]>) -> Result<Self, String> {
        let names = values.into_iter().flat_map(|value| value.split(|&byte| byte == b',')).map(<[u8]>::trim_ascii);
        let mut names = names.filter(|name| !name.is_empty() && !name.eq_ignore_ascii_case(b"identity"));
        let Some(name) = names.next() else { return Ok(Self::None) };
        match (&name.to_ascii_lowercase()[..], names.next()) {
            (_, Some(_)) => Err("the Content-Encoding has several codings, and only one is supported".to_owned()),
            (b"gzip" | b"x-gzip", None) => Ok(Self::Gzip),
            (b"deflate", None) => Ok(Self::Deflate),
            (b"zstd", None) => Ok(Self::Zstd),
            _ => Err(format!("the Content-Encoding \"{}\" is not supported", name.escape_ascii())),
        }
    }

    /// How many bytes more than `limit` may be sent for a body that is within it. Data that does not compress grows.
    pub fn overhead(self, limit: usize) -> usize {
        if self == Self::None { 0 } else { limit / 100 + 1024 }
    }

    /// Stops one byte past `limit`, however far the data would expand. The caller tells from the length.
    pub fn decode(self, sent: Vec<u8>, limit: usize) -> Result<Vec<u8>, String> {
        let mut rest = &sent[..];
        let (name, plain) = match self {
            Self::None => return Ok(sent),
            Self::Gzip => ("gzip", read_past(limit, MultiGzDecoder::new(&mut rest))),
            Self::Deflate if has_zlib_header(rest) => ("deflate", read_past(limit, ZlibDecoder::new(&mut rest))),
            Self::Deflate => ("deflate", read_past(limit, DeflateDecoder::new(&mut rest))),
            Self::Zstd => ("zstd", unzstd(&mut rest, limit)),
        };
        match plain {
            Ok(plain) if plain.len() > limit || rest.is_empty() => Ok(plain),
            Ok(_) => Err(format!("the body is not valid {name}: it goes on after the compressed data")),
            Err(error) => Err(format!("the body is not valid {name}: {error}")),
        }
    }
}

/// `deflate` means the zlib format, but some senders leave its wrapper out (RFC 9110, 8.4.1.2).
fn has_zlib_header(sent: &[u8]) -> bool {
    matches!(*sent, [method, flags, ..] if method & 0x0f == 8 && u16::from_be_bytes([method, flags]).is_multiple_of(31))
}

fn unzstd(sent: &mut &[u8], limit: usize) -> io::Result<Vec<u8>> {
    let mut decoder = zstd::Decoder::with_buffer(sent)?;
    decoder.window_log_max(ZSTD_WINDOW_LOG)?;
    read_past(limit, decoder)
}

fn read_past(limit: usize, decoder: impl Read) -> io::Result<Vec<u8>> {
    let mut plain = Vec::new();
    decoder.take((limit as u64).saturating_add(1)).read_to_end(&mut plain)?;
    Ok(plain)
}

#[cfg(test)]
mod tests {
    use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};

    use super::*;

    fn packed(plain: &[u8]) -> [(Compression, Vec<u8>); 4] {
        let (level, all) = (flate2::Compression::fast(), usize::MAX);
        [
            (Compression::Gzip, read_past(all, GzEncoder::new(plain, level)).unwrap()),
            (Compression::Deflate, read_past(all, ZlibEncoder::new(plain, level)).unwrap()),
            (Compression::Deflate, read_past(all, DeflateEncoder::new(plain, level)).unwrap()),
            (Compression::Zstd, zstd::encode_all(plain, 1).unwrap()),
        ]
    }

    #[test]
    fn a_body_decodes_whole_and_one_that_is_cut_or_has_a_tail_is_an_error() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20 {
            let highest = random.u8(..);
            let plain: Vec<u8> = (0..random.usize(..200)).map(|_| random.u8(..=highest)).collect();
            for (compression, sent) in packed(&plain) {
                assert!(sent.len() <= plain.len() + compression.overhead(plain.len()));
                assert_eq!(compression.decode(sent.clone(), plain.len()).unwrap(), plain);
                let cuts = (0..sent.len()).map(|length| sent[..length].to_vec());
                for damaged in cuts.chain([[&sent[..], b"tail"].concat()]) {
                    assert!(compression.decode(damaged.clone(), 1000).is_err(), "{compression:?} {damaged:?}");
                }
            }
        }
    }

    #[test]
    fn decoding_stops_one_byte_past_the_limit() {
        for (compression, sent) in packed(&vec![0; 1_000_000]) {
            assert_eq!(compression.decode(sent, 100).unwrap().len(), 101);
        }
    }

    #[test]
    fn one_known_coding_is_taken_in_any_spelling() {
        let declared = |values: &[&str]| Compression::declared(values.iter().map(|value| value.as_bytes()));
        assert_eq!(declared(&["", "Identity"]), Ok(Compression::None));
        assert_eq!(declared(&["identity, X-GZIP "]), Ok(Compression::Gzip));
        assert!(declared(&["br"]).unwrap_err().contains("\"br\" is not supported"));
        assert!(declared(&["gzip, zstd"]).is_err() && declared(&["gzip", "gzip"]).is_err());
    }
}
