//! Conditions and constraints: the tables' SQL predicates, over parameters in place of columns.

use paceline_table::{Error, Predicate, Scalar, Syntax, parse_expression};
use serde_json::Value;

use super::Parameter;
use super::domain::Domain;

const MOST_BYTES: usize = 1000;
const COMPARISONS: [&str; 8] = ["=", "<>", "IN", "<", "<=", ">", ">=", "BETWEEN"];

/// A rule that may name any of `parameters`, which messages say are `place`.
pub fn compile(text: &str, parameters: &[Parameter], place: &str) -> Result<Predicate, String> {
    let fault = |problem: String| format!("in `{text:.120}`: {problem}");
    let explain = |error| match error {
        Error::Expression { problem, .. } => fault(problem.to_string()),
        Error::UnknownColumn { name, .. } => fault(format!(
            "no parameter {place} is named `{name}`; text goes in 'single quotes', and a name with a hyphen in \"double\" ones"
        )),
        other => other.to_string(),
    };
    if text.len() > MOST_BYTES {
        return Err(fault(format!("it is longer than {MOST_BYTES} bytes")));
    }
    let mut syntax = parse_expression(text).map_err(explain)?;
    check(&mut syntax, parameters).map_err(fault)?;
    let variables: Vec<_> =
        parameters.iter().map(|known| (known.name.as_str(), scalar(known.domain.value(0)))).collect();
    Predicate::new(text, &syntax, &variables).map_err(explain)
}

pub fn scalar(value: Value) -> Scalar {
    match value {
        Value::Bool(truth) => Scalar::Boolean(truth),
        Value::String(text) => Scalar::Text(text),
        other => other.as_f64().map_or(Scalar::Null, Scalar::Number),
    }
}

/// Refuses comparisons that would silently allow everything or nothing. A list such as `["auto", 1, 2]` has no one
/// type, so its parameter is tested for equality as text.
fn check(syntax: &mut Syntax, parameters: &[Parameter]) -> Result<(), String> {
    let Syntax::Call(operator, operands) = syntax else { return Ok(()) };
    operands.iter_mut().try_for_each(|operand| check(operand, parameters))?;
    let parameter = |operand: &Syntax| {
        let Syntax::Column(name) = operand else { return None };
        let exact = parameters.iter().find(|known| known.name == *name);
        exact.or_else(|| parameters.iter().find(|known| known.name.eq_ignore_ascii_case(name)))
    };
    let (equalities, orders) = COMPARISONS.split_at(3);
    if orders.contains(&operator.as_str()) {
        let has_no_order = |operand: &Syntax| match operand {
            Syntax::Call(inner, _) => COMPARISONS.contains(&inner.as_str()),
            _ => parameter(operand).is_some_and(|found| !found.domain.value(0).is_number()),
        };
        if operands.iter().any(has_no_order) {
            return Err(format!("`{operator}` needs numbers on both sides; write a range with BETWEEN"));
        }
    } else if equalities.contains(&operator.as_str()) {
        let pairs = operands.iter().skip(1).flat_map(|other| [(&operands[0], other), (other, &operands[0])]);
        for (found, value) in pairs.filter_map(|(one, other)| parameter(one).zip(literal(other))) {
            if !could_equal(&found.domain, &value) {
                return Err(format!("{value} is not a value of `{}`", found.name));
            }
        }
        if operands.iter().filter_map(parameter).any(|found| is_mixed(&found.domain)) {
            *operands = operands.drain(..).map(|operand| Syntax::Call("CAST AS TEXT".into(), vec![operand])).collect();
        }
    }
    Ok(())
}

fn literal(syntax: &Syntax) -> Option<Value> {
    match syntax {
        Syntax::Number(number) if number.fract() == 0.0 && number.abs() < 4e15 => Some((*number as i64).into()),
        Syntax::Number(number) => Some((*number).into()),
        Syntax::Boolean(truth) => Some((*truth).into()),
        Syntax::Text(text) => Some(text.as_str().into()),
        _ => None,
    }
}

fn could_equal(domain: &Domain, value: &Value) -> bool {
    domain.level_of(value).is_some() || (value.is_number() && domain.is_ordered() && domain.value(0).is_number())
}

fn is_mixed(domain: &Domain) -> bool {
    let Domain::Choices { values, .. } = domain else { return false };
    values.iter().any(|value| std::mem::discriminant(value) != std::mem::discriminant(&values[0]))
}
