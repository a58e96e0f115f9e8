use leat_core::{Message, Record};

use crate::Expression;

#[test]
fn fields_are_read_from_a_json_payload() {
    let message = Message::from(Record::of(r#"{"user-id": "a b", "cents": 15000}"#));
    for (source, expected) in [
        ("{'user-id': #jsonPath(payload,'$.user-id'), n: payload.cents / 100}", r#"{"user-id":"a b","n":150}"#),
        (r"payload['user-id'].toUpperCase().split('\W+')", r#"["A","B"]"#),
        ("payload.cents >= 100 and headers['x'] == null ? T(Long).parseLong('9') : 0", "9"),
    ] {
        assert_eq!(Expression::parse(source).unwrap().evaluate(&message).unwrap().to_json().unwrap(), expected);
    }
}
