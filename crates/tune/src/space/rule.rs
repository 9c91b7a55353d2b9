//! Conditions and constraints: SQL predicates over the parameters, as `--where` has over columns.

use serde_json::Value;
use sqlparser::ast::{self, BinaryOperator as Operator, Expr, InTarget, UnaryOperator};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::Parameter;
use super::domain::{Domain, same};

/// This also bounds the depth of the tree.
const MOST_BYTES: usize = 1000;

#[derive(Debug, Clone)]
pub enum Rule {
    Constant(Value),
    Parameter(usize),
    Not(Box<Rule>),
    Binary(Operator, Box<[Rule; 2]>),
}

impl Rule {
    /// It may name any of `parameters`.
    pub fn parse(text: &str, parameters: &[Parameter]) -> Result<Self, String> {
        let parse = || {
            if text.len() > MOST_BYTES {
                return Err(format!("it is longer than {MOST_BYTES} bytes"));
            }
            let mut parser = Parser::new(&GenericDialect).try_with_sql(text).map_err(|error| error.to_string())?;
            let rule = lower(&parser.parse_expr().map_err(|error| error.to_string())?, parameters)?;
            match parser.peek_token().token {
                Token::EOF if rule.sample(parameters).is_boolean() => Ok(rule),
                Token::EOF => Err("it is not true or false; compare it with something".into()),
                token => Err(format!("`{token}` is unexpected")),
            }
        };
        parse().map_err(|problem| format!("in `{text:.120}`: {problem}"))
    }

    /// Null where it depends on a parameter that is inactive, or divides by zero.
    pub fn value(&self, of: &dyn Fn(usize) -> Value) -> Value {
        let (operator, [left, right]) = match self {
            Self::Constant(value) => return value.clone(),
            Self::Parameter(index) => return of(*index),
            Self::Not(inner) => return inner.value(of).as_bool().map(|holds| !holds).into(),
            Self::Binary(operator, sides) => (operator, [&sides[0], &sides[1]].map(|side| side.value(of))),
        };
        let decisive = Value::Bool(*operator == Operator::Or);
        match (operator, left.as_f64().zip(right.as_f64())) {
            (Operator::And | Operator::Or, _) if left == decisive || right == decisive => decisive,
            _ if left.is_null() || right.is_null() => Value::Null,
            (Operator::And | Operator::Or, _) => left,
            (Operator::Eq, _) => same(&left, &right).into(),
            (Operator::NotEq, _) => (!same(&left, &right)).into(),
            (Operator::Lt, Some((a, b))) => (a < b).into(),
            (Operator::LtEq, Some((a, b))) => (a <= b).into(),
            (Operator::Gt, Some((a, b))) => (a > b).into(),
            (Operator::GtEq, Some((a, b))) => (a >= b).into(),
            (Operator::Plus, Some((a, b))) => (a + b).into(),
            (Operator::Minus, Some((a, b))) => (a - b).into(),
            (Operator::Multiply, Some((a, b))) => (a * b).into(),
            (Operator::Divide, Some((a, b))) => (a / b).into(),
            (Operator::Modulo, Some((a, b))) => (a % b).into(),
            _ => Value::Null,
        }
    }

    /// A value of its type.
    fn sample(&self, parameters: &[Parameter]) -> Value {
        match self {
            Self::Constant(value) => value.clone(),
            Self::Parameter(index) => parameters[*index].domain.value(0),
            Self::Binary(operator, _) if is_arithmetic(operator) => 0.into(),
            _ => true.into(),
        }
    }
}

fn is_arithmetic(operator: &Operator) -> bool {
    matches!(operator, Operator::Plus | Operator::Minus | Operator::Multiply | Operator::Divide | Operator::Modulo)
}

fn is_order(operator: &Operator) -> bool {
    matches!(operator, Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq)
}

fn lower(expression: &Expr, parameters: &[Parameter]) -> Result<Rule, String> {
    let own = |inner: &Expr| lower(inner, parameters);
    let join = |operator: Operator, left: Rule, right: Rule| binary(operator, [left, right], parameters);
    let not_if = |is_negated: bool, rule: Rule| if is_negated { Rule::Not(Box::new(rule)) } else { rule };
    let named = |name: String| {
        let exact = parameters.iter().position(|own| own.name == name);
        let found = exact.or_else(|| parameters.iter().position(|own| own.name.eq_ignore_ascii_case(&name)));
        found.map(Rule::Parameter).ok_or_else(|| {
            format!("no parameter here is named `{name}`; text goes in 'single quotes', and a name with a hyphen in \"double\" ones")
        })
    };
    match expression {
        Expr::Identifier(name) => named(name.value.clone()),
        Expr::CompoundIdentifier(parts) => {
            named(parts.iter().map(|part| part.value.as_str()).collect::<Vec<_>>().join("."))
        }
        Expr::Nested(inner) => own(inner),
        Expr::Value(literal) => Ok(Rule::Constant(match &literal.value {
            ast::Value::Number(digits, _) => digits.parse::<f64>().map_err(|error| error.to_string())?.into(),
            ast::Value::SingleQuotedString(text) => text.as_str().into(),
            ast::Value::Boolean(truth) => (*truth).into(),
            other => return Err(format!("`{other}` is not supported")),
        })),
        Expr::UnaryOp { op: UnaryOperator::Not, expr } => {
            Ok(not_if(true, join(Operator::And, own(expr)?, Rule::Constant(true.into()))?))
        }
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => join(Operator::Minus, Rule::Constant(0.into()), own(expr)?),
        Expr::BinaryOp { left, op, right } => join(op.clone(), own(left)?, own(right)?),
        Expr::Between { expr, negated, low, high } => {
            let (above, below) =
                (join(Operator::GtEq, own(expr)?, own(low)?)?, join(Operator::LtEq, own(expr)?, own(high)?)?);
            Ok(not_if(*negated, join(Operator::And, above, below)?))
        }
        // Copying a larger subject for each entry would let nested lists multiply.
        Expr::In { expr, target: InTarget::List(list), negated, .. } if !own(expr)?.sample(parameters).is_boolean() => {
            let either = |so_far, entry| join(Operator::Or, so_far, join(Operator::Eq, own(expr)?, own(entry)?)?);
            Ok(not_if(*negated, list.iter().try_fold(Rule::Constant(false.into()), either)?))
        }
        other => Err(format!("`{other}` is not supported")),
    }
}

/// Refuses sides that could never fit, since such a rule would silently allow everything or nothing.
fn binary(operator: Operator, sides: [Rule; 2], parameters: &[Parameter]) -> Result<Rule, String> {
    let [left, right] = [&sides[0], &sides[1]].map(|side| side.sample(parameters));
    let is_choice = |index: usize, value: &Value| match &parameters[index].domain {
        domain @ Domain::Choices { .. } => {
            domain.level_of(value).is_some()
                || (value.is_number() && domain.is_ordered() && domain.value(0).is_number())
        }
        _ => value.is_number(),
    };
    let problem = match (&operator, &sides) {
        (Operator::And | Operator::Or, _) if left.is_boolean() && right.is_boolean() => None,
        (Operator::And | Operator::Or, _) => Some("AND, OR and NOT need comparisons".to_owned()),
        (
            Operator::Eq | Operator::NotEq,
            [Rule::Parameter(index), Rule::Constant(value)] | [Rule::Constant(value), Rule::Parameter(index)],
        ) => (!is_choice(*index, value)).then(|| format!("{value} is not a value of `{}`", parameters[*index].name)),
        (Operator::Eq | Operator::NotEq, _) => None,
        (operator, _) if !is_order(operator) && !is_arithmetic(operator) => {
            Some(format!("`{operator}` is not supported; use + - * / % = != < <= > >= AND OR NOT IN BETWEEN"))
        }
        _ if left.is_number() && right.is_number() => None,
        (operator, _) => Some(format!("`{operator}` needs numbers on both sides; write a range with BETWEEN")),
    };
    problem.map_or_else(|| Ok(Rule::Binary(operator, Box::new(sides))), Err)
}
