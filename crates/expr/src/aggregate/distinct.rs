//! The state of `#countDistinct`.

use bytes::Bytes;
use datasketches::hash::value::raw_bytes;
use datasketches::hll::{HllSketch, HllType, HllUnion};
use serde::{Deserialize, Serialize};

use super::MAX_EXACT_VALUES;
use crate::EvalError;
use crate::error::Result;

/// 2^14 registers give a standard error of 0.8%, and take as much room as the hashes that they replace.
const REGISTER_BITS: u8 = 14;

type Hash = [u8; 16];

/// This is stored: only add variants, at the end.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub enum Distinct {
    /// The 128-bit XXH3 of each value, in order. Unlike the values, they have a known size.
    Hashes(Bytes),
    /// A HyperLogLog of those hashes, in the binary form of Apache DataSketches.
    Sketch(Bytes),
}

impl Distinct {
    pub fn of(value: &[u8]) -> Self {
        Self::Hashes(Bytes::copy_from_slice(&xxhash_rust::xxh3::xxh3_128(value).to_be_bytes()))
    }

    pub fn merged(&self, other: &Self) -> Result<Self> {
        let sketch = match (self, other) {
            (Self::Hashes(own), Self::Hashes(more)) => {
                let mut all = hashes(own).to_vec();
                for hash in hashes(more) {
                    all.binary_search(hash).err().into_iter().for_each(|place| all.insert(place, *hash));
                }
                if all.len() <= MAX_EXACT_VALUES {
                    return Ok(Self::Hashes(all.into_flattened().into()));
                }
                with_hashes(HllSketch::new(REGISTER_BITS, HllType::Hll8).map_err(EvalError::new)?, &all)
            }
            (Self::Sketch(sketch), Self::Hashes(more)) | (Self::Hashes(more), Self::Sketch(sketch)) => {
                with_hashes(open(sketch)?, hashes(more))
            }
            (Self::Sketch(own), Self::Sketch(more)) => {
                let mut union = HllUnion::new(REGISTER_BITS).map_err(EvalError::new)?;
                union.update(&open(own)?);
                union.update(&open(more)?);
                union.to_sketch(HllType::Hll8)
            }
        };
        Ok(Self::Sketch(sketch.serialize().into()))
    }

    pub fn count(&self) -> Result<i64> {
        Ok(match self {
            Self::Hashes(all) => hashes(all).len() as i64,
            // The library's usual estimate depends on the order of the values, and so on timing.
            Self::Sketch(sketch) => {
                (open(sketch)?.composite_estimate().round() as i64).max(MAX_EXACT_VALUES as i64 + 1)
            }
        })
    }
}

fn hashes(bytes: &[u8]) -> &[Hash] {
    bytes.as_chunks().0
}

fn with_hashes(mut sketch: HllSketch, hashes: &[Hash]) -> HllSketch {
    hashes.iter().for_each(|hash| sketch.update(raw_bytes::from_slice(hash)));
    sketch
}

fn open(stored: &[u8]) -> Result<HllSketch> {
    HllSketch::deserialize(stored).map_err(EvalError::new)
}
