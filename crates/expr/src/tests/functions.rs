use super::{assert_fails, evaluate, message};

#[test]
fn each_function_gives_its_known_value() {
    let record = message(r#"{"price": "19.90", "fee": 0.10, "to": {"n": 1.50}, "inner": "{\"a\": [1]}"}"#);
    for (source, expected) in [
        // From FIPS 180-2 and RFC 4231.
        ("#sha256('abc')", r#""ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad""#),
        (
            "#hmacSha256('Jefe', 'what do ya want for nothing?')",
            r#""5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843""#,
        ),
        ("#sha256(payload.absent)", "null"),
        ("#toJson({a: payload.fee, b: 'x'})", r#""{\"a\":0.10,\"b\":\"x\"}""#),
        ("#fromJson(payload.inner).a[0] + 1", "2"),
        ("#decimal(payload.fee) + 0.2", "0.30"),
        ("#decimal(payload.price) * 3", "59.70"),
        ("#decimal(1) / 8", "0.125"),
        ("#decimal(2).divide(3, 2, 'HALF_UP')", "0.67"),
        ("#decimal(payload.price) > 19.8 and #decimal(payload.price) == 19.9", "true"),
        ("#decimal(payload.absent)", "null"),
        ("#now().isAfter(#epochSeconds(1700000000))", "true"),
    ] {
        assert_eq!(evaluate(source, &record).as_deref(), Ok(expected), "{source}");
    }
    assert_fails("#decimal(2) / 3", &record, "say how to round it");
    assert_eq!(evaluate("T(Math).abs(#decimal('-19.5'))", &record).as_deref(), Ok("19.5"));
    assert_fails("T(Math).abs(#decimal('-1234567890123456789.11'))", &record, "would lose digits");
    assert_fails("#reject('not ' + payload.price)", &record, "not 19.90");
    assert_fails("#decimal('19,90')", &record, "19,90");
    assert_fails("#decimal('1e999999999') + 1", &record, "digits");
    assert_fails("#fromJson('{')", &record, "JSON");
}
