//! SQL's operators and functions on numbers and truth values, where NaN is null.

use std::f64::consts::{LN_2, LN_10};

use super::graph::{Attribute, Element};
use super::recipe::Expressed;
use super::wire::Wire;

/// Functions that no standard pins to the last bit.
const INEXACT: [&str; 12] = ["exp", "ln", "log", "log1p", "log2", "log10", "sin", "cos", "tan", "tanh", "pow", "power"];

/// Whether runtimes may differ in the result's last bit. `last` is the last operand, if that is a constant.
pub fn is_inexact(name: &str, last: Option<f64>) -> bool {
    INEXACT.contains(&name) && !is_square(name, last)
}

pub fn is_continuous(name: &str) -> bool {
    INEXACT.contains(&name) || ["+", "-", "*", "/", "abs", "sqrt", "radians", "degrees"].contains(&name)
}

fn is_square(name: &str, exponent: Option<f64>) -> bool {
    matches!(name, "pow" | "power") && exponent == Some(2.0)
}

/// A condition as 1 or 0.
pub fn truth(condition: Wire<'_>) -> Wire<'_> {
    condition.cast(Element::Double)
}

pub fn compare<'g>(operator: &str, left: Wire<'g>, right: Wire<'g>) -> Wire<'g> {
    let holds = match operator {
        "=" => left.equals(right),
        "<>" => !left.equals(right),
        "<" => left.less(right),
        "<=" => right.at_least(left),
        ">" => left.greater(right),
        _ => left.at_least(right),
    };
    truth(holds).null_if(left.is_nan() | right.is_nan())
}

pub fn unary<'g>(name: &str, x: Wire<'g>) -> Expressed<Wire<'g>> {
    Ok(match name {
        "+" => x,
        "-" => x.unary("Neg"),
        "NOT" => x.graph.scalar(1.0) - x,
        "IS TRUE" => truth(x.equals(1.0)),
        "IS FALSE" => truth(x.equals(0.0)),
        "CAST AS BOOLEAN" => compare("<>", x, x.graph.scalar(0.0)),
        "abs" => x.abs(),
        "sign" => x.greater(0.0).select(1.0, x.less(0.0).select(-1.0, x)),
        "floor" => x.floor(),
        "ceil" | "ceiling" => x.unary("Ceil"),
        "round" => x.round(),
        "trunc" => x.trunc(),
        "sqrt" => x.unary("Sqrt"),
        "radians" => x * 1f64.to_radians(),
        "degrees" => x * 1f64.to_degrees(),
        "exp" => x.unary("Exp"),
        "ln" | "log" => x.unary("Log"),
        "log2" => x.unary("Log") / LN_2,
        "log10" => x.unary("Log") / LN_10,
        "log1p" => {
            // The quotient undoes the rounding of the sum.
            let sum = x + 1.0;
            (sum.equals(1.0) | sum.equals(f64::INFINITY)).select(x, sum.unary("Log") * (x / (sum - 1.0)))
        }
        "sin" => x.unary("Sin"),
        "cos" => x.unary("Cos"),
        "tan" => x.unary("Sin") / x.unary("Cos"),
        "tanh" => x.unary("Tanh"),
        _ => return Err(lacking(name)),
    })
}

/// `constant` is the value of `y`, if that is one.
pub fn binary<'g>(name: &str, x: Wire<'g>, y: Wire<'g>, constant: Option<f64>) -> Expressed<Wire<'g>> {
    Ok(match name {
        "+" => x + y,
        "-" => x - y,
        "*" => x * y,
        "/" => (x / y).null_if(y.equals(0.0)),
        "%" | "mod" => x.graph.apply("Mod", &[x, y], &[("fmod", Attribute::Integer(1))]),
        "AND" => (x.equals(0.0) | y.equals(0.0)).select(0.0, x * y),
        "OR" => (x.equals(1.0) | y.equals(1.0)).select(1.0, x + y),
        _ if is_square(name, constant) => x * x,
        "pow" | "power" => x.binary("Pow", y).null_if(x.is_nan() | y.is_nan()),
        "log" => (y.unary("Log") / x.unary("Log")).null_if(x.equals(1.0)),
        "round" => {
            // Up to here a power of ten is exact.
            let digits =
                constant.filter(|digits| digits.abs() <= 22.0).ok_or("`round` needs a constant number of digits")?;
            let scale = 10_u128.pow(digits.abs() as u32) as f64;
            let rounded = if digits < 0.0 { (x / scale).round() * scale } else { (x * scale).round() / scale };
            rounded.is_finite().select(rounded, x)
        }
        _ => return Err(lacking(name)),
    })
}

fn lacking(name: &str) -> String {
    format!("ONNX Runtime has no `{name}` for 64-bit floats")
}
