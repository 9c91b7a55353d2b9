//! Rewriting an expression from a model of version 1, so that it means today what it meant then.

use super::compile::Term;
use super::logic::{is_equality, is_inexact};
use super::maths::is_interval;
use super::{Compiler, Syntax, parse};
use crate::cell::{number, time};
use crate::values::Kind;
use crate::zone::{NAIVE, Times};

/// The compiler's expression in today's terms. One that needs no change, or is damaged, keeps its text.
pub(crate) fn upgraded(compiler: &mut Compiler) -> String {
    let Ok(old) = parse(compiler.text) else { return compiler.text.into() };
    let new = rewrite(compiler, old.clone());
    if new == old { compiler.text.into() } else { sql(&new) }
}

fn call(name: &str, arguments: impl Into<Vec<Syntax>>) -> Syntax {
    Syntax::Call(name.into(), arguments.into())
}

fn kind(compiler: &mut Compiler, syntax: &Syntax) -> Option<Kind> {
    if let Ok(Term::Slot(slot)) = compiler.term(syntax) { Some(slot.kind) } else { None }
}

fn rewrite(compiler: &mut Compiler, syntax: Syntax) -> Syntax {
    let Syntax::Call(name, arguments) = syntax else { return syntax };
    let mut arguments: Vec<Syntax> = arguments.into_iter().map(|argument| rewrite(compiler, argument)).collect();
    let is_time_cast = name.ends_with("CAST AS TIMESTAMP") || name.ends_with("CAST AS DATE") || name == "date";
    // A quoted time with an offset was converted to UTC.
    if arguments.iter().any(|argument| in_utc(argument).is_some()) {
        let takes_time = is_time_cast || name.starts_with("date_") || super::DatePart::named(&name).is_some();
        if takes_time
            || arguments.iter().any(|other| is_interval(other) || kind(compiler, other).is_some_and(Kind::is_time))
        {
            arguments.iter_mut().for_each(|argument| *argument = in_utc(argument).unwrap_or_else(|| argument.clone()));
        }
    }
    match (name.as_str(), &mut arguments[..]) {
        ("weekday", _) => return call("isodow", arguments),
        ("date_part", [Syntax::Text(field), _]) if field.eq_ignore_ascii_case("weekday") => *field = "isodow".into(),
        ("strptime", [_, Syntax::Text(format)]) if !means_the_same(format) => return call("strptime_v1", arguments),
        ("CAST AS FLOAT" | "TRY_CAST AS FLOAT", _) => return call(&name.replace("FLOAT", "DOUBLE"), arguments),
        // Dates counted seconds, as timestamps do.
        ("+" | "-", both @ [_, _]) if !both.iter().any(is_interval) => {
            for operand in both.iter_mut() {
                if kind(compiler, operand) == Some(Kind::Date) {
                    *operand = call("CAST AS TIMESTAMP", [operand.clone()]);
                }
            }
        }
        (_, all) if is_equality(&name) => {
            all.iter_mut().filter(|one| is_inexact(one)).for_each(|one| *one = call("CAST AS DOUBLE", [one.clone()]));
        }
        (_, [text]) if is_time_cast && kind(compiler, text) == Some(Kind::Text) => {
            let cast = if name.starts_with("TRY_") { "TRY_CAST AS TIMESTAMP" } else { "CAST AS TIMESTAMP" };
            *text = call("timezone", [Syntax::Text("UTC".into()), call(cast, [text.clone()])]);
        }
        _ => {}
    }
    Syntax::Call(name, arguments)
}

fn in_utc(syntax: &Syntax) -> Option<Syntax> {
    let Syntax::Text(text) = syntax else { return None };
    let zoned = time::parse(text.trim())?.under(None).filter(|(_, offset)| *offset != NAIVE)?;
    Some(Syntax::Text(time::Spelled(Times::from_iter([zoned]).instant(0), Kind::Timestamp).to_string()))
}

fn means_the_same(format: &str) -> bool {
    let directives = if format.contains("%H") { "YmdbBFHMS" } else { "YmdbBF" };
    format.split('%').skip(1).all(|rest| rest.starts_with(|c| directives.contains(c)))
}

/// How tightly an operator binds. Whatever else is not a function is 0.
fn precedence(syntax: &Syntax) -> u8 {
    let Syntax::Call(name, operands) = syntax else { return u8::MAX };
    match (name.as_str(), operands.len()) {
        ("OR", _) => 1,
        ("AND", _) => 2,
        ("+" | "-", 2) => 4,
        ("*" | "/" | "%", _) => 5,
        _ if name.starts_with(char::is_lowercase) || name.contains("CAS") || name.starts_with("INTERVAL") => u8::MAX,
        _ => 0,
    }
}

/// SQL that parses to `syntax`. A chain such as `a + b + c` gets no parentheses, since their depth is limited.
fn sql(syntax: &Syntax) -> String {
    let (name, operands) = match syntax {
        Syntax::Null => return "NULL".into(),
        Syntax::Boolean(truth) => return truth.to_string(),
        Syntax::Number(number) if number.is_infinite() => return format!("{}e999", number.signum()),
        Syntax::Number(number) => return number::Spelled(*number).to_string(),
        Syntax::Text(text) => return format!("'{}'", text.replace('\'', "''")),
        Syntax::Column(name) => return format!("\"{}\"", name.replace('"', "\"\"")),
        Syntax::Call(name, operands) => (name.as_str(), operands),
    };
    let inner = |at: usize| {
        let (own, theirs) = (precedence(syntax), precedence(&operands[at]));
        let chains = at == 0
            && ((own > 0 && theirs == own)
                || (name == "||" && matches!(&operands[0], Syntax::Call(other, _) if other == "||")));
        let is_tighter = theirs == u8::MAX || (own > 0 && theirs > own);
        if chains || is_tighter { sql(&operands[at]) } else { format!("({})", sql(&operands[at])) }
    };
    let list = |operands: &[Syntax]| operands.iter().map(sql).collect::<Vec<_>>().join(", ");
    match (name, &operands[..]) {
        ("INTERVAL" | "INTERVAL DAYS", [seconds]) => format!("INTERVAL '{} seconds'", sql(seconds)),
        ("CASE" | "CASE OF", _) => {
            let (subject, branches) = operands.split_at(usize::from(name == "CASE OF"));
            let branch = |pair: &[Syntax]| match pair {
                [condition, result] => format!(" WHEN {} THEN {}", sql(condition), sql(result)),
                other => format!(" ELSE {}", list(other)),
            };
            format!("CASE {}{} END", list(subject), branches.chunks(2).map(branch).collect::<String>())
        }
        (_, [operand]) if name.contains("CAST AS ") => {
            name.replacen("CAST AS", &format!("CAST({} AS", sql(operand)), 1) + ")"
        }
        _ if name.starts_with(char::is_lowercase) => format!("{name}({})", list(operands)),
        ("IN", [_, listed @ ..]) => format!("{} IN ({})", inner(0), list(listed)),
        ("BETWEEN", [_, _, _]) => format!("{} BETWEEN {} AND {}", inner(0), inner(1), inner(2)),
        ("NOT" | "+" | "-", [_]) => format!("{name} {}", inner(0)),
        (_, [_]) => format!("{} {name}", inner(0)),
        (_, [_, _]) => format!("{} {name} {}", inner(0), inner(1)),
        (_, [_, _, escape]) => format!("{} {name} {} ESCAPE {}", inner(0), inner(1), sql(escape)),
        _ => format!("{name}({})", list(operands)),
    }
}
