//! Generated values, whole and damaged.

use serde_json::{Value, json};

use crate::catalog::{Decoded, types};
use crate::generate::Generator;
use crate::same_json::difference;
use crate::schemas::{OFFICIAL, OURS, strings};

/// Enough to reach each of a definition's own branches and fields several times.
fn rounds(name: &str) -> usize {
    let shape = OFFICIAL.shape(name);
    20 + 4 * shape
        .keys
        .values()
        .map(|tags| 1 + tags.len())
        .sum::<usize>()
}

#[test]
fn generated_values_survive_a_round_trip_and_still_validate() {
    let mut generator = Generator::new(2);
    for (name, ours) in types() {
        for round in 0..rounds(name) {
            generator.extra_fields = round % 2 == 1;
            let sent = generator.valid(name);
            let decoded = (ours.from_text)(&sent.to_string())
                .unwrap_or_else(|error| panic!("{name}: {error}: {sent}"));
            let written = decoded.json();
            assert_eq!(
                difference(&sent, &written),
                None,
                "{name}: {sent} became {written}"
            );
            assert!(OFFICIAL.accepts(name, &written), "{name}: {written}");
            assert!(OURS.accepts(name, &written), "our {name}: {written}");
            assert_eq!((ours.from_text)(&decoded.text).unwrap(), decoded);
            assert_eq!((ours.from_value)(sent).unwrap(), decoded);
            if !generator.extra_fields {
                assert_all_known(&decoded);
            }
        }
    }
}

/// Only the generator's own strings, which start with `_`, may be unknown values or tags.
fn assert_all_known(decoded: &Decoded) {
    let words: Vec<_> = decoded.debug.split_whitespace().collect();
    for pair in words.windows(2) {
        let names_unknown = pair[0] == "tag:" || pair[0].ends_with("Unknown(");
        let is_official = pair[1].starts_with('"') && !pair[1].starts_with("\"_");
        assert!(
            pair[0] != "unknown:" && !(names_unknown && is_official),
            "{}",
            decoded.debug
        );
    }
}

#[test]
fn each_field_is_as_lenient_as_the_schema_says_but_for_the_listed_slips() {
    let mut slips = std::collections::BTreeSet::new();
    let mut generator = Generator::new(3);
    for (name, ours) in types() {
        let schema = &OFFICIAL.definitions[name];
        for (key, property) in schema["properties"].as_object().into_iter().flatten() {
            let flag = |flag: &str| property[format!("x-deserialize-{flag}")] == true;
            let mut sent = generator.valid(name);
            for bad in [json!(null), json!(true), json!(-0.5), json!([[]])] {
                sent[key] = bad.clone();
                let forgiven = flag("default-on-error") || bad.is_null() && flag("default-on-null");
                let read = (ours.from_text)(&sent.to_string());
                let expected = forgiven || OFFICIAL.accepts(name, &sent);
                assert!(read.is_ok() || !expected, "{name}.{key} = {bad}");
                if read.is_ok() && !expected {
                    slips.insert(format!("{name}.{key} = {bad}"));
                }
                if let Ok(decoded) = read {
                    assert!(
                        OFFICIAL.accepts(name, &decoded.json()),
                        "{name}: {}",
                        decoded.text
                    );
                }
            }

            sent.as_object_mut().unwrap().remove(key);
            let required = strings(&schema["required"]).any(|required| required == key);
            let read = (ours.from_text)(&sent.to_string());
            assert!(read.is_ok() || required, "{name} without {key}");
            if let (Ok(decoded), true) = (read, required) {
                assert!(
                    OFFICIAL.accepts(name, &decoded.json()),
                    "{name}: {}",
                    decoded.text
                );
                slips.insert(format!("{name}.{key} missing"));
            }

            if flag("skip-invalid-items") {
                let has_items = |value: &Value| value[key].get(0).is_some();
                let clean = (0..1000)
                    .map(|_| generator.valid(name))
                    .find(has_items)
                    .unwrap();
                let mut dirty = clean.clone();
                dirty[key].as_array_mut().unwrap().insert(0, json!(7));
                let [clean, dirty] = [clean, dirty].map(|sent| (ours.from_value)(sent).unwrap());
                assert_eq!(dirty, clean, "{name}.{key}");
            }
        }
    }
    assert_eq!(
        Vec::from_iter(slips),
        Vec::from_iter(include_str!("slips.txt").lines())
    );
}

#[test]
fn whatever_damaged_input_is_read_is_then_stable() {
    let mut generator = Generator::new(4);
    let (mut read, mut refused) = (0, 0);
    for (name, ours) in types() {
        for _ in 0..rounds(name) {
            let mut sent = generator.valid(name);
            damage(&mut sent, &mut generator);
            let from_text = (ours.from_text)(&sent.to_string()).ok();
            assert_eq!(
                (ours.from_value)(sent.clone()).ok(),
                from_text,
                "{name}: {sent}"
            );
            let Some(decoded) = from_text else {
                refused += 1;
                continue;
            };
            assert_eq!(
                (ours.from_text)(&decoded.text).unwrap(),
                decoded,
                "{name}: {sent}"
            );
            read += 1;
        }
    }
    assert!(
        read > 1000 && refused > 1000,
        "read {read}, refused {refused}"
    );
}

/// Somewhere inside, replaces a value, drops a key, or adds a key that tells variants apart.
fn damage(value: &mut Value, generator: &mut Generator) {
    let telling = "type text blob hint value group anyOf enum sessionId requestId stopReason error";
    let children: Vec<_> = match value {
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    if let Some(child) = generator
        .rng
        .choice(children)
        .filter(|_| generator.rng.u8(..4) > 0)
    {
        return damage(child, generator);
    }
    match (value, generator.rng.u8(..3)) {
        (Value::Object(fields), 0) => fields.retain(|_, _| generator.rng.u8(..4) > 0),
        (Value::Object(fields), 1) => {
            let key = generator
                .rng
                .choice(Vec::from_iter(telling.split(' ')))
                .unwrap();
            fields.insert(key.into(), generator.anything());
        }
        (value, _) => *value = generator.anything(),
    }
}
