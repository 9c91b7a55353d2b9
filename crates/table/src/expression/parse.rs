//! From SQL text to a tree of literals, columns and calls.

use paceline_message::{Message, message, option};
use sqlparser::ast::{
    self, BinaryOperator, CastKind, CeilFloorKind, DateTimeField, Expr, FunctionArg, FunctionArgExpr,
    FunctionArguments, InTarget, TrimWhereField, UnaryOperator, Value,
};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, Tokenizer, Whitespace};

use crate::error::Quoted;
use crate::{Error, Result};

const MAX_NESTING: usize = 64;
/// A chain such as `a + b + c` deepens the tree without nesting.
const MAX_DEPTH: usize = 256;
/// Names and operators. It bounds sqlparser's tree, which is built, printed and dropped recursively.
const MAX_TERMS: usize = 2000;
const MAX_BYTES: usize = 1 << 20;
/// sqlparser's frames are tens of kilobytes each, and the caller's thread may have little room.
const PARSER_STACK: usize = 64 << 20;

/// A parsed expression.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the variants are SQL's own terms")]
pub enum Syntax {
    Null,
    Boolean(bool),
    Number(f64),
    Text(String),
    Column(String),
    /// Operators are named by their symbols or in capitals, which no function's name can be.
    Call(String, Vec<Syntax>),
}

type Parsed = Result<Syntax, Message>;

/// Parses `text`, which must be exactly one expression, and so keeps its meaning inside parentheses.
pub fn parse(text: &str) -> Result<Syntax> {
    let parsed = std::thread::scope(|scope| {
        let parser = std::thread::Builder::new().stack_size(PARSER_STACK).spawn_scoped(scope, || parse_here(text));
        let parser = parser.map_err(|error| format!("no thread could be started to parse it ({error})"))?;
        parser.join().unwrap_or_else(|_| Err("it cannot be parsed".into()))
    });
    parsed.map_err(|problem| Error::Expression { text: text.into(), problem })
}

fn parse_here(text: &str) -> Parsed {
    if text.len() > MAX_BYTES {
        return Err(message!("it is longer than {MAX_BYTES} bytes; shorten it"));
    }
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location().map_err(|error| error.to_string())?;
    let (mut terms, mut nesting) = (0, 0_usize);
    for token in &tokens {
        match &token.token {
            // A comment would swallow the parenthesis that closes this expression inside another.
            Token::Whitespace(Whitespace::SingleLineComment { .. } | Whitespace::MultiLineComment(_)) => {
                return Err("comments are not allowed; write a double minus as `- -`".into());
            }
            Token::Whitespace(_) | Token::Comma | Token::Number(..) | Token::SingleQuotedString(_) => {}
            Token::LParen if nesting == MAX_NESTING => return Err(too_deep()),
            Token::LParen => nesting += 1,
            Token::RParen => nesting = nesting.saturating_sub(1),
            _ => terms += 1,
        }
    }
    if terms > MAX_TERMS {
        return Err(message!("it has over {MAX_TERMS} names and operators; split it with ", option("derive")));
    }
    let mut parser =
        Parser::new(&GenericDialect).with_recursion_limit(2 * MAX_NESTING).with_tokens_with_locations(tokens);
    let expression = parser.parse_expr().map_err(|error| match error {
        ParserError::RecursionLimitExceeded => too_deep(),
        ParserError::TokenizerError(problem) | ParserError::ParserError(problem) => problem.into(),
    })?;
    match parser.peek_token().token {
        Token::EOF => Level(0).lower(&expression),
        extra => Err(format!(
            "{} follows a complete expression; put a name with spaces in double quotes",
            Quoted(&extra.to_string())
        )
        .into()),
    }
}

fn too_deep() -> Message {
    message!("it is nested too deeply; split it with ", option("derive"))
}

fn unsupported(what: impl ToString) -> Message {
    format!("{} is not supported", Quoted(&what.to_string())).into()
}

fn not_if(negated: bool, syntax: Syntax) -> Syntax {
    if negated { Syntax::Call("NOT".into(), vec![syntax]) } else { syntax }
}

/// How deep in the tree the lowering is.
#[derive(Clone, Copy)]
struct Level(usize);

impl Level {
    fn below(self) -> Result<Self, Message> {
        if self.0 < MAX_DEPTH { Ok(Self(self.0 + 1)) } else { Err(too_deep()) }
    }

    fn call<'a>(self, name: &str, arguments: impl IntoIterator<Item = &'a Expr>) -> Parsed {
        let below = self.below()?;
        let arguments = arguments.into_iter().map(|argument| below.lower(argument));
        Ok(Syntax::Call(name.into(), arguments.collect::<Result<_, _>>()?))
    }

    fn lower(self, expression: &Expr) -> Parsed {
        let one = |name, operand: &Expr| self.call(name, [operand]);
        let two = |name, left: &Expr, right: &Expr| self.call(name, [left, right]);
        Ok(match expression {
            Expr::Identifier(name) => Syntax::Column(name.value.clone()),
            Expr::CompoundIdentifier(parts) => {
                Syntax::Column(parts.iter().map(|part| part.value.as_str()).collect::<Vec<_>>().join("."))
            }
            Expr::Value(value) => literal(&value.value)?,
            Expr::TypedString(typed) => {
                Syntax::Call(cast(&typed.data_type, false)?, vec![literal(&typed.value.value)?])
            }
            Expr::Nested(inner) => self.lower(inner)?,
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => one("NOT", expr)?,
            Expr::UnaryOp { op: UnaryOperator::Plus, expr } => one("+", expr)?,
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => match **expr {
                Expr::Value(ref value) => match literal(&value.value)? {
                    Syntax::Number(number) => Syntax::Number(-number),
                    _ => one("-", expr)?,
                },
                _ => one("-", expr)?,
            },
            Expr::BinaryOp { left, op, right } => two(operator(op)?, left, right)?,
            Expr::IsNull(operand) | Expr::IsUnknown(operand) => one("IS NULL", operand)?,
            Expr::IsNotNull(operand) | Expr::IsNotUnknown(operand) => not_if(true, one("IS NULL", operand)?),
            Expr::IsTrue(operand) => one("IS TRUE", operand)?,
            Expr::IsNotTrue(operand) => not_if(true, one("IS TRUE", operand)?),
            Expr::IsFalse(operand) => one("IS FALSE", operand)?,
            Expr::IsNotFalse(operand) => not_if(true, one("IS FALSE", operand)?),
            Expr::IsDistinctFrom(left, right) => two("IS DISTINCT FROM", left, right)?,
            Expr::IsNotDistinctFrom(left, right) => not_if(true, two("IS DISTINCT FROM", left, right)?),
            Expr::Between { expr, negated, low, high } => not_if(*negated, self.call("BETWEEN", [&**expr, low, high])?),
            Expr::In { expr, target: InTarget::List(list), negated, .. } => {
                not_if(*negated, self.call("IN", [&**expr].into_iter().chain(list))?)
            }
            Expr::Like { negated, any: false, expr, pattern, escape_char } => {
                not_if(*negated, self.call("LIKE", [&**expr, pattern].into_iter().chain(escape_char.as_deref()))?)
            }
            Expr::ILike { negated, any: false, expr, pattern, escape_char } => {
                not_if(*negated, self.call("ILIKE", [&**expr, pattern].into_iter().chain(escape_char.as_deref()))?)
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                let branches = conditions.iter().flat_map(|when| [&when.condition, &when.result]);
                let arguments = operand.as_deref().into_iter().chain(branches).chain(else_result.as_deref());
                self.call(if operand.is_some() { "CASE OF" } else { "CASE" }, arguments)?
            }
            Expr::Cast { kind, expr, data_type, format: None } => {
                self.call(&cast(data_type, matches!(kind, CastKind::TryCast | CastKind::SafeCast))?, [&**expr])?
            }
            Expr::Extract { field, expr, .. } => {
                let field = Syntax::Text(field.to_string().trim_matches('\'').into());
                Syntax::Call("date_part".into(), vec![field, self.below()?.lower(expr)?])
            }
            Expr::Ceil { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => one("ceil", expr)?,
            Expr::Floor { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => one("floor", expr)?,
            Expr::Position { expr, r#in } => two("strpos", r#in, expr)?,
            Expr::Substring { expr, substring_from: Some(from), substring_for, .. } => {
                self.call("substr", [&**expr, from].into_iter().chain(substring_for.as_deref()))?
            }
            Expr::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                self.call(
                    name,
                    [&**expr].into_iter().chain(trim_what.as_deref()).chain(trim_characters.iter().flatten()),
                )?
            }
            Expr::Interval(interval) => {
                let advice = "use seconds, minutes, hours, days or weeks, as in INTERVAL '2 hours'";
                let seconds = seconds(interval).ok_or_else(|| format!("{}; {advice}", unsupported(interval)))?;
                let spelled = interval.to_string().to_lowercase();
                let in_days = !["second", "minute", "hour"].iter().any(|unit| spelled.contains(unit));
                Syntax::Call(if in_days { "INTERVAL DAYS" } else { "INTERVAL" }.into(), vec![Syntax::Number(seconds)])
            }
            Expr::AtTimeZone { timestamp, time_zone } => two("timezone", time_zone, timestamp)?,
            Expr::Function(function) => self.function(function)?,
            other => return Err(unsupported(other)),
        })
    }

    fn function(self, function: &ast::Function) -> Parsed {
        let is_plain = function.over.is_none() && function.filter.is_none() && function.within_group.is_empty();
        match &function.args {
            // SQL takes `user` and a few other ordinary names for functions.
            FunctionArguments::None => Ok(Syntax::Column(function.name.to_string())),
            FunctionArguments::List(list)
                if is_plain && list.clauses.is_empty() && list.duplicate_treatment.is_none() =>
            {
                let arguments = list.args.iter().map(|argument| match argument {
                    FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) => Ok(argument),
                    other => Err(unsupported(other)),
                });
                self.call(&function.name.to_string().to_lowercase(), arguments.collect::<Result<Vec<_>, _>>()?)
            }
            _ => Err(unsupported(function)),
        }
    }
}

fn literal(value: &Value) -> Parsed {
    match value {
        Value::Null => Ok(Syntax::Null),
        Value::Boolean(truth) => Ok(Syntax::Boolean(*truth)),
        Value::Number(digits, _) => digits.parse().map(Syntax::Number).map_err(|_| unsupported(digits)),
        Value::SingleQuotedString(text) => Ok(Syntax::Text(text.clone())),
        other => Err(unsupported(other)),
    }
}

fn operator(operator: &BinaryOperator) -> Result<&'static str, Message> {
    use BinaryOperator::*;
    Ok(match operator {
        Plus => "+",
        Minus => "-",
        Multiply => "*",
        Divide => "/",
        Modulo => "%",
        StringConcat => "||",
        Eq => "=",
        NotEq => "<>",
        Lt => "<",
        LtEq => "<=",
        Gt => ">",
        GtEq => ">=",
        And => "AND",
        Or => "OR",
        BitwiseXor => return Err("`^` is not supported; write pow(x, y)".into()),
        BitwiseAnd | BitwiseOr | PGOverlap => return Err(unsupported(operator).and("; write AND or OR")),
        other => return Err(unsupported(other)),
    })
}

fn cast(data_type: &ast::DataType, is_lenient: bool) -> Result<String, Message> {
    let spelled = data_type.to_string().to_uppercase();
    let target = match spelled.split([' ', '(']).next().unwrap_or("") {
        "DOUBLE" | "FLOAT8" | "FLOAT64" => "DOUBLE",
        "FLOAT" | "REAL" | "FLOAT4" => "FLOAT",
        "NUMERIC" | "DECIMAL" if !spelled.contains('(') => "DOUBLE",
        "INT" | "INTEGER" | "BIGINT" | "SMALLINT" | "TINYINT" | "INT4" | "INT8" | "INT64" => "INTEGER",
        "TEXT" | "VARCHAR" | "STRING" | "CHAR" => "TEXT",
        "BOOL" | "BOOLEAN" => "BOOLEAN",
        "DATE" => "DATE",
        "TIMESTAMP" | "TIMESTAMPTZ" | "DATETIME" => "TIMESTAMP",
        _ => {
            return Err(unsupported(spelled).and("; cast to DOUBLE, INTEGER, TEXT, BOOLEAN, DATE or TIMESTAMP"));
        }
    };
    Ok(format!("{}CAST AS {target}", if is_lenient { "TRY_" } else { "" }))
}

/// Months and years have no fixed length, so they are not intervals here.
fn seconds(interval: &ast::Interval) -> Option<f64> {
    let Expr::Value(value) = &*interval.value else { return None };
    let field = interval.leading_field.as_ref().map(ToString::to_string).unwrap_or_default();
    let text = format!("{} {field}", value.to_string().trim_matches('\'')).to_lowercase();
    let words: Vec<&str> = text.split_whitespace().collect();
    let term = |pair: &[&str]| {
        let units = [("second", 1), ("minute", 60), ("hour", 3600), ("day", 86_400), ("week", 604_800)];
        let (_, seconds) =
            units.iter().find(|(unit, _)| pair.get(1).map(|word| word.trim_end_matches('s')) == Some(unit))?;
        Some(pair[0].parse::<f64>().ok()? * f64::from(*seconds))
    };
    words.chunks(2).map(term).sum::<Option<f64>>().filter(|_| interval.last_field.is_none() && !words.is_empty())
}
