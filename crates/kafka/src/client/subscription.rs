use bytes::Buf;

/// Reads what a member of a consumer group has subscribed to: a version, then the names of topics.
pub fn subscribed_topics(mut encoded: &[u8]) -> Option<Vec<&str>> {
    encoded.try_get_i16().ok()?;
    let topics = 0..encoded.try_get_i32().ok()?;
    let topic = |_| {
        let length = encoded.try_get_u16().ok()?;
        str::from_utf8(encoded.split_off(..length.into())?).ok()
    };
    topics.map(topic).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subscription_names_its_topics_and_a_cut_one_names_none() {
        let encoded = b"\0\x03\0\0\0\x02\0\x01a\0\x02bc";
        assert_eq!(subscribed_topics(&[&encoded[..], b"\xff\xff\xff\xff"].concat()), Some(vec!["a", "bc"]));
        assert!((0..encoded.len()).all(|length| subscribed_topics(&encoded[..length]).is_none()));
    }
}
