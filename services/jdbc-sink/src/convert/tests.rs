use super::*;
use crate::table::Zone;

fn converted(text: &str, kind: &ColumnKind) -> Result<String, String> {
    match convert(Datum::Text(text.into()), kind, Fraction::Refuse).map_err(|misfit| misfit.reason)? {
        Cell::Bare(text) | Cell::Text(text) => Ok(text.into()),
        other => panic!("{other:?}"),
    }
}

#[test]
fn every_spelling_of_a_whole_number_gives_that_number() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let number = random.i64(..) >> random.u32(..64);
        let digits = number.unsigned_abs().to_string();
        let (whole, fraction) = digits.split_at(random.usize(..=digits.len()));
        let text = format!("{}{whole}.{fraction}00E{}", if number < 0 { "-" } else { "" }, fraction.len());
        for kind in [
            ColumnKind::Integer { is_unsigned: false },
            ColumnKind::Decimal { scale: Some(0) },
            ColumnKind::IntegerOrFloat,
        ] {
            assert_eq!(converted(&text, &kind), Ok(number.to_string()), "{text}");
        }
    }
}

#[test]
fn every_float_fits_as_any_program_prints_it() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..1000 {
        let (double, single) = (f64::from_bits(random.u64(..)), f32::from_bits(random.u32(..)));
        for text in [format!("{double}"), format!("{double:e}"), format!("{double:.16e}")] {
            let sent = converted(&text, &ColumnKind::Float { is_single: false });
            assert_eq!(sent.ok().map(|sent| sent.parse().unwrap()), double.is_finite().then_some(double), "{text}");
        }
        assert_eq!(converted(&single.to_string(), &ColumnKind::Float { is_single: true }).is_ok(), single.is_finite());
    }
    assert!(converted("16777217", &ColumnKind::Float { is_single: true }).is_err());
}

#[test]
fn whatever_goes_into_sql_without_quotes_is_a_number() {
    let mut random = fastrand::Rng::with_seed(3);
    let pieces = ["0", "7", "00", "-", "+", ".", "e", "E", " ", "'", "x", "é", "2147483647", "99999999999999999999"];
    let kinds = [
        ColumnKind::Integer { is_unsigned: true },
        ColumnKind::Decimal { scale: None },
        ColumnKind::Decimal { scale: Some(-1) },
        ColumnKind::Float { is_single: true },
        ColumnKind::IntegerOrFloat,
    ];
    for _ in 0..10_000 {
        let text: String = (0..random.usize(..6)).map(|_| random.choice(pieces).unwrap()).collect();
        for sent in kinds.iter().filter_map(|kind| converted(&text, kind).ok()) {
            assert_eq!(sent.parse::<f64>(), Ok(text.trim().parse().unwrap()), "{text}");
            assert!(sent.len() < 1200);
        }
    }
}

#[test]
fn the_usual_spellings_of_an_instant_agree() {
    let kind = ColumnKind::Timestamp { zone: Zone::Written, precision: 6 };
    for text in [
        "2025-06-01T10:00:00Z",
        "2025-06-01t10:00z",
        " 2025-06-01 12:00:00.000000000+0200\r",
        "2025/06/01 06:00:00 -04:00",
        "2025-06-01T12:00+02:00[Europe/Oslo]",
        "20250601T100000Z",
        "2025-06-01 10:00:00 UTC",
        "2025-06-01 10:00:00 +0000 UTC",
        "Sun, 01 Jun 2025 10:00:00 GMT",
        "June 1, 2025 12:00 +02:00",
    ] {
        assert_eq!(converted(text, &kind).as_deref(), Ok("2025-06-01 10:00:00+00"), "{text}");
    }
    for text in ["2025-06-01", "06/01/2025 10:00Z", "2025-02-30T10:00Z", "2016-12-31T23:59:60Z", "9999-12-31T23:00-05"]
    {
        assert!(converted(text, &kind).is_err(), "{text}");
    }
}

#[test]
fn a_date_is_read_in_any_spelling_that_has_one_meaning() {
    for text in
        ["3 Jun 2025", "03-JUN-2025", "June 3rd, 2025", "Tue, 3. June 2025", "jun 3 2025", "2025.6.3", "2025-Jun-03"]
    {
        assert_eq!(converted(text, &ColumnKind::Date).as_deref(), Ok("2025-06-03"), "{text}");
    }
    for text in
        ["3/6/2025", "03.06.2025", "3 Jun 25", "31 Jun 2025", "Mon 3 Jun 2025", "3 Ju 2025", "2025-6-3-04", "é é é"]
    {
        assert!(converted(text, &ColumnKind::Date).is_err(), "{text}");
    }
}

#[test]
fn a_deeply_nested_array_is_refused() {
    let nested = |depth| format!("{}1{}", "[".repeat(depth), "]".repeat(depth));
    let kind = ColumnKind::Array(Box::new(ColumnKind::Integer { is_unsigned: false }));
    assert_eq!(converted(&nested(6), &kind).as_deref(), Ok("{{{{{{1}}}}}}"));
    assert!(converted(&nested(100_000), &kind).unwrap_err().contains("more than 6 deep"));
}
