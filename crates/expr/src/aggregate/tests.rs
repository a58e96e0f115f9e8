use leat_core::Record;

use super::*;
use crate::Expression;

fn message(payload: &str, time: i64) -> Message {
    Record { timestamp: Some(time), ..Record::of(payload.to_owned()) }.into()
}

fn group(aggregation: &Aggregation, payloads: &[&str]) -> Result<Accumulators> {
    let mut group = aggregation.empty();
    payloads.iter().try_for_each(|payload| aggregation.add(&mut group, &message(payload, 0)))?;
    Ok(group)
}

fn result(source: &str, payloads: &[&str]) -> Result<String> {
    let aggregation = Aggregation::parse(source).unwrap();
    aggregation.result(&group(&aggregation, payloads)?, &Message::default())?.to_json()
}

#[test]
fn sums_are_exact() {
    for (terms, sum) in [
        (&["0.1", "0.2"][..], "0.3"),
        (&["19.99", "0.01", "5"], "25.00"),
        (&["9223372036854775807", "1"], "9223372036854775808"),
        (&["1e30", "0.000001", "-1E+30"], "0.000001"),
        (&["\u{feff}1\r\n", " +2 "], "3"),
    ] {
        assert_eq!(result("#sum(payload)", terms).unwrap(), sum);
    }
    assert_eq!(result("{#sum(payload.n), #avg(payload.n)}", &[r#"{"n":0.1}"#; 3]).unwrap(), "[0.3,0.1]");
    for term in ["1e999999999", "1e-999999999", "NaN", "inf", "1_0", "", "{}"] {
        assert!(result("#sum(payload)", &[term]).unwrap_err().to_string().starts_with("#sum(payload): "), "{term}");
    }
}

#[test]
fn subtracting_any_terms_leaves_the_sum_of_the_rest() {
    let (aggregation, mut random) = (Aggregation::parse("#sum(payload)").unwrap(), fastrand::Rng::with_seed(3));
    let text =
        |cents: i128| format!("{}{}.{:02}", if cents < 0 { "-" } else { "" }, cents.abs() / 100, cents.abs() % 100);
    for _ in 0..200 {
        let cents: Vec<_> =
            (0..6).map(|_| i128::from(random.i64(..)) << random.u32(..20) >> random.u32(..70)).collect();
        let terms: Vec<_> = cents.iter().map(|cents| text(*cents)).collect();
        let terms: Vec<_> = terms.iter().map(String::as_str).collect();
        let mut all = group(&aggregation, &terms).unwrap();
        aggregation.subtract(&mut all, &group(&aggregation, &terms[..2]).unwrap()).unwrap();
        assert_eq!(aggregation.result(&all, &Message::default()).unwrap().to_text(), text(cents[2..].iter().sum()));
    }
}

#[test]
fn nulls_are_left_out() {
    let source = "{#count(), #count(payload.n), #sum(payload.n), #avg(payload.n), #min(payload.n), #last(payload.n)}";
    assert_eq!(result(source, &[r#"{"n":3}"#, r#"{"n":2}"#, "{}"]).unwrap(), "[3,2,5,2.5,2,2]");
    assert_eq!(result(source, &["{}"]).unwrap(), "[1,0,0,null,null,null]");
}

#[test]
fn the_least_and_greatest_keep_their_type() {
    assert_eq!(result("{#min(payload), #max(payload)}", &["9", "10", "9.5"]).unwrap(), r#"["9","10"]"#);
    let dates = ["2025-03-01", "2024-12-31"];
    assert_eq!(result("#min(T(java.time.LocalDate).parse(payload)).plusDays(1)", &dates).unwrap(), r#""2025-01-01""#);
    let times = ["2025-03-01T10:00:00+02:00", "2025-03-01T09:00:00Z"];
    let earliest = result("#min(T(java.time.OffsetDateTime).parse(payload))", &times).unwrap();
    assert_eq!(earliest, r#""2025-03-01T10:00+02:00""#);
}

#[test]
fn a_value_with_no_order_is_rejected_even_as_the_first() {
    for (source, payload, reason) in [
        ("#max(payload.n / 0.0)", r#"{"n":0}"#, "NaN is neither"),
        ("#min(payload.n)", r#"{"n":{}}"#, "cannot compare"),
    ] {
        assert!(result(source, &[payload]).unwrap_err().to_string().contains(reason), "{source}");
    }
}

#[test]
fn first_and_last_go_by_time_and_then_by_arrival() {
    let aggregation = Aggregation::parse("#first(payload) + #last(payload)").unwrap();
    let mut group = aggregation.empty();
    for (payload, time) in [("a", 5), ("b", 1), ("c", 1), ("d", 5), ("e", 3)] {
        aggregation.add(&mut group, &message(payload, time)).unwrap();
    }
    assert_eq!(aggregation.result(&group, &Message::default()).unwrap().to_text(), "bd");
}

#[test]
fn reduce_folds_records_and_merges_groups() {
    let aggregation = Aggregation::parse("#reduce({s: '>'}, {s: #acc.s + payload}, {s: #acc.s + #other.s})").unwrap();
    let mut all = group(&aggregation, &["a", "b"]).unwrap();
    aggregation.merge(&mut all, &group(&aggregation, &["c"]).unwrap(), &Message::default()).unwrap();
    assert_eq!(aggregation.result(&all, &Message::default()).unwrap().to_json().unwrap(), r#"{"s":">ab>c"}"#);
    assert!(result("#reduce(0, {#acc})", &["x"; 200]).unwrap_err().to_string().contains("nested more than"));
}

#[test]
fn the_calls_do_not_depend_on_space_or_on_what_is_around_them() {
    let calls = |source| Aggregation::parse(source).unwrap().calls();
    assert_eq!(calls("{a: #sum( payload.n  div 2 ), b: #count() + #count()}"), "#sum(payload.n div 2), #count()");
}

#[test]
fn names_out_of_place_are_refused_with_the_fix() {
    for (source, expected) in [
        ("payload.n + #count()", "inside an aggregate function"),
        ("#sum(#count())", "outside other aggregate functions"),
        ("#reduce(#acc, 1)", "after its initial value"),
        ("#sum()", "write #sum(x)"),
        ("#key", "aggregates nothing"),
    ] {
        let fault = Aggregation::parse(source).err().unwrap().to_string();
        assert!(fault.contains(expected), "{fault}");
    }
    assert!(Expression::parse("#other").unwrap_err().to_string().contains("`join`"));
}

#[test]
fn distinct_values_percentiles_and_collections_are_exact_while_small() {
    let source = "{#countDistinct(payload.n), #percentile(payload.n, 0), #percentile(payload.n, 50), \
                  #percentile(payload.n, 75.1), #collect(payload.n)}";
    let payloads = [r#"{"n":19.90}"#, r#"{"n":9007199254740993}"#, "{}", r#"{"n":-1}"#, r#"{"n":19.90}"#];
    let expected = "[3,-1,19.90,9007199254740993,[19.90,9007199254740993,-1,19.90]]";
    assert_eq!(result(source, &payloads).unwrap(), expected);
    assert_eq!(result(source, &["{}"]).unwrap(), "[0,null,null,null,[]]");
    assert_eq!(result("#countDistinct(payload.split('/'))", &["a, b/c", "a/b, c", "a/b, c"]).unwrap(), "2");

    let numbers: Vec<_> = (1..=MAX_EXACT_VALUES + 1).rev().map(|number| number.to_string()).collect();
    let numbers: Vec<_> = numbers.iter().map(String::as_str).collect();
    let source = "{#countDistinct(payload), #percentile(payload, 99.9), #collect(payload).size()}";
    assert_eq!(result(source, &numbers[1..]).unwrap(), "[1000,999,1000]");
    assert!(result(source, &numbers).unwrap_err().to_string().contains("#collect keeps at most 1000 values"));
}

#[test]
fn a_percentile_needs_its_percent_written_out() {
    for percent in ["101", "-1", "payload.p", "'95'"] {
        let error = Aggregation::parse(&format!("#percentile(payload, {percent})")).err().unwrap();
        assert!(error.to_string().contains("from 0 to 100"), "{error}");
    }
    assert!(Aggregation::parse("#percentile(payload)").err().unwrap().to_string().contains("#percentile(x, 95)"));
}

/// Values are spread over groups of very unlike sizes, which are then merged, so that every pair of forms meets.
#[test]
fn sketches_keep_their_error_and_do_not_depend_on_order_or_merging() {
    let source =
        "{#countDistinct(payload), #percentile(payload, 5), #percentile(payload, 50), #percentile(payload, 99)}";
    let aggregation = Aggregation::parse(source).unwrap();
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut values: Vec<_> = (0..1500 << seed).map(|_| random.i64(-1000..1 << 40) >> random.u32(..30)).collect();
        let mut results = Vec::new();
        for cuts in [[0, 0], [3, 1200], [values.len() / 2, values.len() - 10]] {
            random.shuffle(&mut values);
            let texts: Vec<_> = values.iter().map(i64::to_string).collect();
            let (texts, mut all) = (texts.iter().map(String::as_str).collect::<Vec<_>>(), aggregation.empty());
            for part in [&texts[..cuts[0]], &texts[cuts[0]..cuts[1]], &texts[cuts[1]..]] {
                aggregation.merge(&mut all, &group(&aggregation, part).unwrap(), &Message::default()).unwrap();
            }
            results.push(aggregation.result(&all, &Message::default()).unwrap().to_json().unwrap());
        }
        assert!(results.iter().all(|result| *result == results[0]), "{results:?}");

        values.sort_unstable();
        let estimates: [f64; 4] = serde_json::from_str(&results[0]).unwrap();
        let distinct = values.chunk_by(|a, b| a == b).count() as f64;
        assert!((estimates[0] / distinct - 1.0).abs() < 0.025, "{} for {distinct}", estimates[0]);
        for (percent, estimate) in [5, 50, 99].into_iter().zip(&estimates[1..]) {
            let exact = values[(values.len() * percent).div_ceil(100) - 1] as f64;
            assert!((estimate - exact).abs() <= 0.01 * exact.abs(), "{estimate} for {exact}");
        }
    }
}

/// A new version of the library that writes or hashes in another way would spoil the sketches that users have stored.
#[test]
fn the_stored_form_of_sketches_stays_the_same() {
    let aggregation = Aggregation::parse("{#countDistinct(payload), #percentile(payload, 95)}").unwrap();
    let numbers: Vec<_> = (0..2000).map(|number| number.to_string()).collect();
    let stored = group(&aggregation, &numbers.iter().map(String::as_str).collect::<Vec<_>>()).unwrap();
    let bytes = postcard::to_stdvec(&stored).unwrap();
    assert_eq!((bytes.len(), xxhash_rust::xxh3::xxh3_64(&bytes)), (17_055, 7_055_244_082_945_865_767));
}
