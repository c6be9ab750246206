//! Validates a structured answer, which Codex requests from the model but does not check.

use serde_json::Value;

/// Parses `message`, and validates it against `schema`. The error describes the first violation.
pub fn parse_structured_output(message: &str, schema: &Value) -> Result<Value, String> {
    let value = serde_json::from_str(message).map_err(|error| format!("it is not JSON: {error}"))?;
    validate_value(&value, schema, "$").map(|()| value)
}

/// Supports the keywords `type`, `enum`, `items`, `required`, `properties` and `additionalProperties: false`.
fn validate_value(value: &Value, schema: &Value, path: &str) -> Result<(), String> {
    let types = schema.get("type").map(|types| types.as_array().map_or(std::slice::from_ref(types), Vec::as_slice));
    if types.is_some_and(|types| !types.iter().any(|name| has_type(value, name))) {
        return Err(format!("{path} must have the type {}", schema["type"]));
    }
    if schema["enum"].as_array().is_some_and(|allowed| !allowed.contains(value)) {
        return Err(format!("{path} must be one of {}", schema["enum"]));
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        validate_value(item, &schema["items"], &format!("{path}[{index}]"))?;
    }
    let Some(fields) = value.as_object() else { return Ok(()) };
    let mut required_names = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    if let Some(name) = required_names.find(|name| !fields.contains_key(*name)) {
        return Err(format!("{path}.{name} is missing"));
    }
    fields.iter().try_for_each(|(name, field)| match schema["properties"].get(name) {
        Some(field_schema) => validate_value(field, field_schema, &format!("{path}.{name}")),
        None if schema["additionalProperties"] == false => Err(format!("{path}.{name} is not allowed")),
        None => Ok(()),
    })
}

fn has_type(value: &Value, type_name: &Value) -> bool {
    match value {
        Value::Null => type_name == "null",
        Value::Bool(_) => type_name == "boolean",
        Value::Number(number) => type_name == "number" || (type_name == "integer" && !number.is_f64()),
        Value::String(_) => type_name == "string",
        Value::Array(_) => type_name == "array",
        Value::Object(_) => type_name == "object",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse_answer(message: &str) -> Result<Value, String> {
        let schema = json!({
            "type": "object",
            "properties": {
                "met": {"type": "boolean"},
                "gaps": {"type": "array", "items": {"type": ["integer", "null"]}},
                "status": {"enum": ["done"]},
            },
            "required": ["met"],
            "additionalProperties": false,
        });
        parse_structured_output(message, &schema)
    }

    #[test]
    fn valid_answer_is_returned() {
        assert_eq!(parse_answer(r#" {"met": true, "gaps": [1, null]} "#), Ok(json!({"met": true, "gaps": [1, null]})));
    }

    #[test]
    fn error_names_the_violation() {
        let cases = [
            ("Looks good.", "it is not JSON: expected value at line 1 column 1"),
            ("[]", r#"$ must have the type "object""#),
            ("{}", "$.met is missing"),
            (r#"{"met": "true"}"#, r#"$.met must have the type "boolean""#),
            (r#"{"met": true, "gaps": [1, 1.5]}"#, r#"$.gaps[1] must have the type ["integer","null"]"#),
            (r#"{"met": true, "status": "x"}"#, r#"$.status must be one of ["done"]"#),
            (r#"{"met": true, "extra": 1}"#, "$.extra is not allowed"),
        ];
        for (message, expected) in cases {
            assert_eq!(parse_answer(message), Err(expected.into()));
        }
    }
}
