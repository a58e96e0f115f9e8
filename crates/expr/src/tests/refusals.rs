use super::{assert_fails, evaluate, message};
use crate::{Aggregation, Expression};

#[test]
fn what_is_not_supported_is_refused_at_start_by_name() {
    for (source, underlined, words) in [
        ("payload.toUppercase()", "toUppercase", "did you mean toUpperCase?"),
        ("false and payload.intern() == ''", "intern", "the method intern is not supported"),
        ("T(java.lang.Runtime).getRuntime()", "java.lang.Runtime", "the class java.lang.Runtime is not supported"),
        ("T(System).getenv('HOME')", "getenv", "System.getenv is not supported"),
        ("T(Math).TAU", "TAU", "the constant Math.TAU"),
        ("new java.io.File('x')", "java.io.File", "java.io.File is not supported"),
        ("new Object()", "new Object", "new Object is not supported"),
        ("#xpath(payload, '/a')", "#xpath", "the function #xpath is not supported"),
        ("1 + #keys", "#keys", "did you mean #key?"),
        ("@rules.check(payload)", "@rules", "Spring bean"),
        ("paylod.n", "paylod", "did you mean payload?"),
        ("payload.n = 1", "=", "to compare, write =="),
        ("payload.substring()", "substring()", "substring(from, to?)"),
        ("payload == 'é", "'é", "no closing '"),
        ("payload == ‘a’", "‘", "straight quotes"),
        ("payload matches '(?<=a)b'", "'(?<=a)b'", "look-behind"),
        ("payload.split('(')", "'('", "unclosed group"),
        ("#jsonPath(payload, '$.a.stddev()')", "'$.a.stddev()'", "stddev() is not supported"),
        ("T(DateTimeFormatter).ofPattern('QQ')", "'QQ'", "QQ is not supported"),
        ("T(ZoneId).of('Mars/Base')", "'Mars/Base'", "not a time zone"),
        ("payload.getBytes('EBCDIC')", "'EBCDIC'", "is not supported"),
        ("T(String).format('%e', 1.5)", "'%e'", "\"%e\" is not supported"),
        ("'%s %tY'.formatted(1, 2)", "'%s %tY'", "\"%t\" is not supported"),
    ] {
        let diagnostic = Expression::parse(source).expect_err(source);
        assert_eq!(&source[diagnostic.span.clone()], underlined);
        assert!(diagnostic.to_string().contains(words), "{diagnostic}");
    }
}

#[test]
fn a_failure_on_a_record_names_the_part_and_the_fix() {
    let message = message(r#"{"n": "7", "to": null}"#);
    assert_fails("1 + payload.to.city.length()", &message, "payload.to.city: cannot read `city` of null; ?.city");
    assert_fails("true and payload.n > 5", &message, "payload.n > 5: cannot compare the String \"7\"");
    assert_fails("payload.n > 5", &message, "T(Long).parseLong");
    assert_fails("#jsonPath(payload, '$.id')", &message, "the JSON has no \"id\"");
    assert_fails("payload.n", &super::message(&b"{\"n\": \"\xff\"}"[..]), "not valid UTF-8, from byte 7");
}

#[test]
fn a_number_in_quotes_is_neither_repeated_nor_joined() {
    let message = message(r#"{"price": "120.50", "n": 2, "name": "a"}"#);
    for source in ["payload.price * 2", "payload.price.trim() * payload.n", "payload.price + 1", "1 + payload['price']"]
    {
        assert_fails(source, &message, "T(Double).parseDouble");
    }
    let intended = "{'' + payload.price + 1, payload.name + 1, '-' * 2, T(Double).parseDouble(payload.price) * 2}";
    assert_eq!(evaluate(intended, &message).unwrap(), r#"["120.501","a1","--",241.0]"#);
}

#[test]
fn a_mistyped_name_is_answered_with_the_one_that_was_meant() {
    let message = message(r#"{"address": {"city": "Oslo"}, "lines": [{"item": {"sku": "a"}}]}"#);
    for (source, meant) in [
        ("payload.lines.![payload.address]", "did you mean #root.payload?"),
        ("payload.lines.?[paylod.address != null]", "did you mean #root.payload?"),
        ("payload.lines.![itme.sku]", "did you mean item?"),
        ("payload.adress.city", "did you mean address?"),
        ("payload.address.citty.trim()", "did you mean city?"),
        ("payload.missing.city", "?.city gives null"),
    ] {
        assert_fails(source, &message, meant);
    }
}

#[test]
fn a_reduction_that_adds_to_a_list_is_refused_with_the_function_that_does_it() {
    for source in ["#reduce({}, #acc + {payload.x})", "#reduce({:}, {a: 1} + #acc)"] {
        assert!(Aggregation::parse(source).err().unwrap().to_string().contains("#collect(x)"));
    }
    assert!(Aggregation::parse("#reduce({0, 0}, {#acc[0] + 1, payload.x})").is_ok());
}
