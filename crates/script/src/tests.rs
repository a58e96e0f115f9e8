use leat_core::wire::{self, HeaderValue};
use leat_core::{Header, Record};

use super::*;

const LIMITS: Limits = Limits { time: Duration::from_secs(60), memory: 16 << 20 };

fn script(text: &str) -> Script {
    Script::new(text, vec![("greeting".into(), "hej".into())], LIMITS).unwrap_or_else(|error| panic!("{text}: {error}"))
}

/// The payloads with a bar between them, or the reason.
fn outcome(script: &Script, payload: &str) -> String {
    let text = |output: Message| String::from_utf8(output.record.value.unwrap().to_vec()).unwrap();
    match script.run(&Record::of(payload.to_owned()).into()) {
        Ok(outputs) => outputs.into_iter().map(text).collect::<Vec<_>>().join("|"),
        Err(rejection) => rejection.reason,
    }
}

fn check(payload: &str, cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_eq!(outcome(&script(text), payload), *expected, "{text}");
    }
}

#[test]
fn the_value_is_what_it_returns_or_its_last_statement_gives() {
    check(
        r#"{"n":2,"all":[1,2]}"#,
        &[
            ("payload", r#"{"n":2,"all":[1,2]}"#),
            ("return payload.n * 2", "4"),
            ("payload.n = 3; payload; // done; really\n\n", r#"{"n":3,"all":[1,2]}"#),
            ("{a: payload.n, b: greeting}", r#"{"a":2,"b":"hej"}"#),
            ("const key = 5 /* ; */\nconst f = (x) => x + key\n/* so */ f(1)", "6"),
            ("const f = String\n(payload.n)\nf", "2"),
            ("payload.n\n  + 1\n  - 5", "-2"),
            ("payload.all\n  .map((x) => { return x * 2; })\n  .join(';')", "2;4"),
            ("'a;b}' + `\n${payload.n}` + /;/.source", "a;b}\n2;"),
            ("payload.n / 2", "1"),
            ("if (payload.n > 1)\n 'many'\nelse\n 'one'", "many"),
            ("try { payload.a.b } catch { 'none' }", "none"),
            ("twice(payload.n)\nfunction twice(n) { return 2 * n }", "4"),
            ("if (payload.n) return null\npayload", ""),
            ("JSON.stringify(JSON.parse(payload).all)", "[1,2]"),
            (
                "({ s: new Set(payload.all), m: new Map([['a', 1]]), b: Uint8Array.of(104, 105) })",
                r#"{"s":[1,2],"m":{"a":1},"b":"aGk="}"#,
            ),
        ],
    );
    check("[INFO] plain", &[("payload.toUpperCase()", "[INFO] PLAIN")]);
}

#[test]
fn emit_gives_any_number_of_records() {
    check(
        r#"{"all":[{"a":1},"b"],"none":[]}"#,
        &[
            ("for (const one of payload.all) emit(one)", r#"{"a":1}|b"#),
            ("payload.all.map((one) => emit(one))", r#"{"a":1}|b"#),
            ("payload.none.forEach(emit)", ""),
            ("payload.none.length && emit(1)", ""),
            ("const one = {n: 1}; emit(one); one.n++; one", r#"{"n":1}|{"n":2}"#),
            (
                "// It does not emit.\npayload.missing",
                "the script has no value for this record; to drop a record, give null",
            ),
            ("for (;;) emit(1)", r#"line 1 of the script: RangeError: "a record becomes at most 100000 records""#),
        ],
    );
}

#[test]
fn a_script_whose_value_is_a_slip_is_refused_or_rejects() {
    for (text, fault) in [
        ("payload\npayload.a = {}", "line 2: what this assigns"),
        ("delete payload.a", "line 1: what this assigns or deletes"),
        ("for (const one of payload) one.a = 1", "has no value"),
        ("// nothing", "has no value"),
        ("payload\n\nlet = = 1", "line 3: "),
    ] {
        let error = Script::new(text, Vec::new(), LIMITS).err().unwrap();
        assert!(error.contains(fault), "{text}: {error}");
    }
    for (text, reason) in [
        ("if (payload.all) payload.discount = 10", "has another value"),
        ("payload.all.push(2)", "has another value"),
        ("({total: payload.price * 2})", "total is NaN"),
        ("({at: new Date(payload.at)})", "at is Invalid Date"),
        ("(async () => 1)()", "a promise cannot be a payload"),
        ("Promise.resolve().then(() => 1); 1", "cannot use promises"),
        ("'\\ud800'", "surrogate"),
    ] {
        let outcome = outcome(&script(text), r#"{"all":[1]}"#);
        assert!(outcome.contains(reason), "{text}: {outcome}");
    }
    assert!(outcome(&script("payload.a"), r#"{"a":1"#).starts_with("the payload is not valid JSON"));
}

#[test]
fn what_is_thrown_is_the_reason_with_its_line() {
    check(
        "{}",
        &[
            ("const a = 1\nthrow new Error('no ' + a)\na", r#"line 2 of the script: "no 1""#),
            (
                "function f() {\n\n return payload.a.b }\nf()",
                r#"line 3 of the script: TypeError: "cannot read property 'b' of undefined""#,
            ),
            (
                "if (payload) {\n JSON.parse('') }",
                r#"line 2 of the script: SyntaxError: "Unexpected end of JSON input""#,
            ),
            ("if (payload) throw 'no'\n1", r#"the script: "no""#),
            (
                "class Mine extends Error { constructor() { super('x'); this.name = 'Mine' } }\nthrow new Mine()\n1",
                r#"line 1 of the script: Mine: "x""#,
            ),
        ],
    );
}

#[test]
fn any_number_that_is_only_copied_keeps_its_value() {
    let (mut random, copy) = (fastrand::Rng::with_seed(1), script("({...payload})"));
    for _ in 0..2000 {
        let mut digits = |most| (0..random.usize(1..most)).map(|_| random.char('1'..='9')).collect::<String>();
        let (whole, fraction, exponent) = (digits(25), digits(20), digits(4));
        let number = match random.u8(..4) {
            0 => format!("-{whole}"),
            1 => whole,
            2 => format!("{whole}.{fraction}"),
            _ => format!("{whole}e{}{exponent}", ["", "-", "+"][random.usize(..3)]),
        };
        let json = outcome(&copy, &format!(r#"{{"n":{number}}}"#));
        let value = |text: &str| leat_core::Decimal::parse(text).unwrap_or_else(|| panic!("{json}")).scientific();
        assert_eq!(value(&json[5..json.len() - 1]), value(&number));
    }
    check(
        r#"{"id":9007199254740993}"#,
        &[("payload.id + 1n", "9007199254740994"), ("`${payload.id}`", "9007199254740993")],
    );
}

#[test]
fn a_long_fraction_is_a_number_like_any_other() {
    check(
        r#"{"p":19.899999999999999,"q":19.899999999999999,"all":[{"n":1.000000000000000001},{"n":1.000000000000000002}]}"#,
        &[
            ("[typeof payload.p, payload.p === payload.q, payload.p === 19.9]", r#"["number",true,true]"#),
            ("({price: payload.p, count: 1})", r#"{"price":19.899999999999999,"count":1}"#),
            ("payload.all", r#"[{"n":1.000000000000000001},{"n":1.000000000000000002}]"#),
        ],
    );
}

#[test]
fn a_script_that_names_its_fields_sees_what_it_would_see_of_all() {
    assert_eq!(fields::named_in("[payload.a, payload?.b.c]"), Some(vec!["a".to_owned(), "b".to_owned()]));
    check(
        r#"{"a":0,"\u0061":1,"b":2,"aé":3,"payloads":4}"#,
        &[
            ("[payload.a, payload.absent ?? 5]", "[1,5]"),
            ("payload.a + payload['b']", "3"),
            ("payload.aé", "3"),
            ("payload.payloads", "4"),
            ("payload.hasOwnProperty('b')", "true"),
            ("payload.valueOf().b", "2"),
            ("eval('pay' + 'load').b", "2"),
            (r"p\u0061yload.b", "2"),
            ("payload.f = function () { return this.b }; payload.f()", "2"),
        ],
    );
    check("[1,2]", &[("payload.length", "2")]);
}

#[test]
fn nothing_passes_from_one_record_to_the_next() {
    let places = [
        "globalThis",
        "Object.prototype",
        "Math",
        "emit",
        "headers",
        "JSON.parse",
        "Object.prototype.toString",
        "Object.getPrototypeOf([].values())",
        "Object.getPrototypeOf([].values().map((x) => x))",
        "Object.getPrototypeOf(async () => {})",
        "Object.getPrototypeOf((function* () {})()).__proto__",
        "Object.getPrototypeOf(Uint8Array)",
        "(0, eval)('this')",
    ];
    for place in places {
        let counter =
            script(&format!("const seen = ({place}).seen; try {{ ({place}).seen = 1 }} catch {{}}; `${{seen}}`"));
        assert_eq!([(); 2].map(|()| outcome(&counter, "{}")), ["undefined"; 2], "{place}");
    }
    for change in ["(0, eval)('var seen = 1')", "(0, eval)('function seen() {}')", "Function('seen = 1')()", "seen = 1"]
    {
        let counter = script(&format!("const was = typeof seen; try {{ {change} }} catch {{}}; was"));
        assert_eq!([(); 2].map(|()| outcome(&counter, "{}")), ["undefined"; 2], "{change}");
    }
    check("{}", &[("const n = {}; n.constructor = 1; n.toString = 2; n", r#"{"constructor":1,"toString":2}"#)]);
    check("{}", &[("[typeof require, typeof fetch, typeof std, typeof os].join()", &["undefined"; 4].join(","))]);
}

#[test]
fn the_limits_reject_one_record_and_spare_the_next() {
    for (text, reason) in [
        ("for (;;) try { for (;;); } catch {}", "--timeout"),
        ("/(a+)+$/.test('a'.repeat(80) + 'b')", "--timeout"),
        ("const all = []; for (;;) all.push('x'.repeat(1e5) + all.length)", "--max-memory"),
        ("const big = 'x'.repeat(1e6); for (let n = 0; n < 100; n++) emit(big)", "--max-memory"),
        ("const f = () => f() + 1; f()", "stack"),
    ] {
        let time = if reason == "--timeout" { Duration::from_millis(50) } else { LIMITS.time };
        let text = format!("if (payload === 'bad') {{ {text} }}\nreturn payload");
        let script = Script::new(&text, Vec::new(), Limits { time, ..LIMITS }).unwrap();
        let rejected = outcome(&script, "bad");
        assert!(rejected.contains(reason), "{text}: {rejected}");
        assert_eq!(outcome(&script, "good"), "good");
    }
    assert!(outcome(&script("payload"), &("[".repeat(200_000) + &"]".repeat(200_000))).len() < 200);
}

#[test]
fn headers_and_the_key_are_read_and_headers_changed() {
    let headers = [Header::new("X-Shop", b"oslo"), Header::new("token", b"t"), Header::new("leat_id", b"7")];
    let input = Record { key: Some("k".into()), headers: headers.into_iter().collect(), ..Record::of("{}") }.into();
    let text = "emit(key + headers['x-shop']); delete headers.TOKEN; headers.n = 5; 2";
    let [first, second] = &script(text).run(&input).unwrap()[..] else { panic!("two records") };
    assert_eq!(first.record, Record { value: Some("koslo".into()), ..input.record.clone() });
    assert_eq!(second.record.headers.get("token"), None);
    assert_eq!(wire::get(&second.record.headers, "n"), Some(HeaderValue::int(5)));
    assert!(script("headers.leat_id = 1; 1").run(&input).unwrap_err().reason.contains("Leat keeps"));
}

#[test]
fn bytes_are_a_typed_array_and_the_content_type_follows_the_value() {
    let headers = [Header::new(wire::CONTENT_TYPE, b"image/png")].into_iter().collect();
    let input = Record { headers, ..Record::of(vec![0xff, 1]) }.into();
    for (text, value, content_type) in [
        ("payload.reverse()", &b"\x01\xff"[..], "image/png"),
        ("({size: payload.length})", br#"{"size":2}"#, "application/json"),
    ] {
        let Record { value: got, headers, .. } = script(text).run(&input).unwrap().remove(0).record;
        assert_eq!((&*got.unwrap(), &*wire::content_type(&headers).unwrap()), (value, content_type));
    }
}
