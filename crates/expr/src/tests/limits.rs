use super::{assert_fails, evaluate, message};
use crate::Value;
use crate::eval::Scope;
use crate::limits::{DATE_PATTERN_LENGTH, ELEMENT_BYTES, EXPRESSION_DEPTH, EXPRESSION_LENGTH, WORK_BYTES};
use crate::pattern::Pattern;

#[test]
fn deep_expressions_are_refused_and_long_ones_are_not() {
    let message = message("a");
    for (open, close) in
        [("(", ")"), ("{", "}"), ("- ", ""), ("T(Math).abs(", ")"), ("{1}.![", "]"), ("true ? ", " : 0")]
    {
        let nest = |depth: usize| format!("{}1{}", open.repeat(depth), close.repeat(depth));
        evaluate(&nest(EXPRESSION_DEPTH - 1), &message).unwrap();
        assert_fails(&nest(EXPRESSION_DEPTH), &message, "nested more than");
    }
    assert_eq!(evaluate(&format!("1{}", "+1".repeat(4000)), &message).unwrap(), "4001");
    assert_eq!(evaluate(&format!("payload{}", ".trim()".repeat(1000)), &message).unwrap(), r#""a""#);
    assert_fails(&"1+".repeat(EXPRESSION_LENGTH), &message, "longer than");
    assert_fails(&format!("{{1}}{}", ".![{#this}]".repeat(200)), &message, "nested more than");
    assert_fails(&format!("#jsonPath(payload, '${}')", "[?(@".repeat(100)), &message, "nested more than");
    assert_fails(&format!("payload matches '{}{}'", "(".repeat(100), ")".repeat(100)), &message, "nested");
}

#[test]
fn deep_json_is_skipped_and_copied_but_not_walked() {
    let deep = format!("{}{}", "[".repeat(20_000), "]".repeat(20_000));
    let message = message(format!(r#"{{"deep": {deep}, "n": 1}}"#));
    assert_eq!(evaluate("payload.n", &message).unwrap(), "1");
    assert_eq!(evaluate("payload.deep", &message).unwrap(), deep);
    assert_fails("payload.deep == payload.deep", &message, "nested more than");
    assert_fails("#jsonPath(payload, '$..n')", &message, "nested more than");
}

#[test]
fn a_date_pattern_is_measured_in_characters() {
    let source = |length: usize| format!("T(DateTimeFormatter).ofPattern('{}')", "年".repeat(length));
    evaluate(&source(DATE_PATTERN_LENGTH), &message("")).unwrap();
    assert_fails(&source(DATE_PATTERN_LENGTH + 1), &message(""), "longer than");
}

#[test]
fn the_last_day_compares_with_a_time_in_any_zone() {
    let message = message("9999-12-31T23:59:59Z");
    let (oslo, never) = ("T(Instant).EPOCH.atZone('Europe/Oslo')", "T(ZonedDateTime).parse(payload)");
    let source =
        format!("{{{oslo}.isBefore({never}), {oslo} < {never}, {oslo}.until({never}, T(ChronoUnit).SECONDS)}}");
    assert_eq!(evaluate(&source, &message).unwrap(), "[true,true,253402300799]");
}

#[test]
fn huge_results_are_refused() {
    let message = message("a".repeat(100_000));
    for source in [
        "payload.repeat(2000000000)",
        "payload.repeat(1000)",
        "payload.repeat(400) + payload.repeat(400)",
        "payload.replace('a', payload)",
        "payload.replaceAll('a', payload)",
        "T(String).join(payload, payload.substring(99000).split(''))",
        "payload.substring(99000).split('').![#root.payload]",
        "('%1$s' * 1000).formatted(payload)",
    ] {
        assert_fails(source, &message, "over 64 MiB");
    }
}

#[test]
fn loops_within_loops_run_out_of_work() {
    let each = "#root.payload.substring(0, 100).split('')";
    let source = format!("{each}.![{each}.![{each}.![#root.payload.length()]]]");
    assert_fails(&source, &message("a".repeat(250_000)), "over 1 GiB");
}

#[test]
fn a_loop_over_a_long_list_may_read_the_rest_of_the_record() {
    let lines = vec![format!(r#"{{"sku": "{}"}}"#, "x".repeat(100)); 10_000].join(",");
    let message = message(format!(r#"{{"id": 7, "lines": [{lines}]}}"#));
    let each = "{sku, #root.payload.id, #jsonPath(#root.payload, '$.id'), #root.headers.get('contentType')}";
    assert_eq!(evaluate(&format!("payload.lines.![{each}].size()"), &message).unwrap(), "10000");
}

/// A backtracking engine would not finish these.
#[test]
fn regular_expressions_do_not_backtrack() {
    let message = message("a".repeat(20_000) + "!");
    assert_eq!(evaluate("payload matches '(a+)+'", &message).unwrap(), "false");
    assert_eq!(evaluate("payload.split('(a|aa)*b').length", &message).unwrap(), "1");
    assert_fails("payload matches '((a{100}){100}){100}'", &message, "size limit");
}

#[test]
fn repeated_searches_pay_for_what_they_read() {
    let message = message("");
    let split = |regex: &str| {
        let scope = Scope::new(Value::Null, &message);
        scope.spend(WORK_BYTES - 100_000).unwrap();
        let text = "<".repeat(10_000).into();
        Pattern::new(regex).unwrap().split(&scope, &text, -1).map(|parts| parts.extent())
    };
    assert_eq!(split("<"), Ok(10_001 * ELEMENT_BYTES));
    assert!(split("<[^>]*>|<").unwrap_err().to_string().contains("over 1 GiB"));
}
