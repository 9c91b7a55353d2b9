//! A recipe's steps as operators, from raw columns to features.

use std::collections::HashMap;

use paceline_data::Encoding;
use paceline_job::Result;
use paceline_table::{Feature, Kind, Operation, RawColumn, Recipe, TextForm};

use super::columns::refusal;
use super::graph::{Element, Graph, Shape};
use super::numbers::{self, truth};
use super::texts::Text;
use super::times::Time;
use super::wire::Wire;

/// A step's result, or why ONNX cannot give it.
pub type Expressed<T> = std::result::Result<T, String>;

/// What a recipe gives, as vectors of doubles.
pub struct Features<'g> {
    pub columns: Vec<Wire<'g>>,
    pub offset: Option<Wire<'g>>,
    /// The features whose last bit depends on the runtime.
    pub inexact: Vec<usize>,
}

#[derive(Clone)]
enum Value<'g> {
    Number(Wire<'g>),
    Time(Time<'g>),
    Text(Text<'g>),
}

struct Step<'g> {
    value: Value<'g>,
    /// The function that makes its last bit depend on the runtime, if one does.
    inexact: Option<String>,
}

struct Translator<'g, 'a> {
    graph: &'g Graph,
    recipe: &'a Recipe,
    inputs: HashMap<&'a str, (&'a RawColumn, Wire<'g>)>,
    steps: HashMap<usize, Step<'g>>,
}

impl<'g> Features<'g> {
    /// Adds an input for each of the `raw` columns, of which there is at least one.
    pub fn of(encoding: &Encoding, raw: &[RawColumn], graph: &'g Graph) -> Result<Self> {
        let recipe = &encoding.recipe;
        let input = |column: &RawColumn| {
            graph.input(
                &column.name,
                if column.kind == Kind::Text { Element::Text } else { Element::Double },
                Shape::Vector,
            )
        };
        let inputs = raw.iter().map(|column| (column.name.as_str(), (column, input(column)))).collect();
        let mut translator = Translator { graph, recipe, inputs, steps: HashMap::new() };
        let refuse = |step, reason| refusal(format!("in `{:.200}`, {reason}", recipe.definition_with(step)));
        for step in recipe.steps() {
            let translated = translator.step(step).map_err(|reason| refuse(step, reason))?;
            translator.steps.insert(step, translated);
        }

        let rows = translator.inputs[raw[0].name.as_str()].1.unary("Shape");
        let column = |step: usize, levels: Option<&[String]>| {
            let wire = match (&translator.steps[&step].value, levels) {
                (Value::Text(text), Some(levels)) => text.codes(levels),
                (value, _) => value.number().map_err(|reason| refuse(step, reason))?,
            };
            // An expression may be a constant, which has one value for all rows.
            let is_input = matches!(recipe.operation(step), Some((Operation::Read(_, TextForm::None), _)));
            Ok(if is_input { wire } else { wire.binary("Expand", rows) })
        };
        let steps: Vec<usize> = recipe.features().iter().map(Feature::step).collect();
        let columns = steps.iter().enumerate().map(|(at, &step)| column(step, encoding.levels(at).map(|all| &**all)));
        Ok(Self {
            columns: columns.collect::<Result<_>>()?,
            offset: recipe.offset_step().map(|step| column(step, None)).transpose()?,
            inexact: (0..steps.len()).filter(|&at| translator.steps[&steps[at]].inexact.is_some()).collect(),
        })
    }
}

impl<'g> Translator<'g, '_> {
    fn step(&self, step: usize) -> Expressed<Step<'g>> {
        let (operation, operands) = self.recipe.operation(step).ok_or("ONNX lacks a function of text that it needs")?;
        let constant = |step: &usize| match self.recipe.operation(*step) {
            Some((Operation::Number(number), _)) => Some(number),
            _ => None,
        };
        let last_constant = operands.last().and_then(constant);
        let mut inexact = operands.iter().find_map(|operand| self.steps[operand].inexact.clone());
        if let Some(function) = inexact.as_ref().filter(|_| !is_continuous(&operation)) {
            return Err(format!(
                "a result of `{function}` is compared or rounded, and runtimes differ in its last digit"
            ));
        }
        match &operation {
            Operation::Function(name) if numbers::is_inexact(name, last_constant) => inexact = Some(name.clone()),
            Operation::IsNull => inexact = None,
            _ => {}
        }
        let operands: Vec<&Value<'g>> = operands.iter().map(|operand| &self.steps[operand].value).collect();
        Ok(Step { value: self.value(operation, &operands, last_constant)?, inexact })
    }

    fn value(&self, operation: Operation, operands: &[&Value<'g>], last_constant: Option<f64>) -> Expressed<Value<'g>> {
        let graph = self.graph;
        let (number, time) = (|at: usize| operands[at].number(), |at: usize| operands[at].time());
        let is_true = |at: usize| number(at).map(|truth| truth.equals(1.0));
        Ok(match operation {
            Operation::Read(name, form) => self.read(&name, form)?,
            Operation::Null(Kind::Text) => Value::Text(Text::constant(graph, None)),
            Operation::Null(Kind::Date | Kind::Timestamp) => Value::Time(Time::naive(graph.scalar(f64::NAN))),
            Operation::Null(_) => Value::Number(graph.scalar(f64::NAN)),
            Operation::Number(constant) => Value::Number(graph.scalar(constant)),
            Operation::Text(constant) => Value::Text(Text::constant(graph, Some(constant))),
            Operation::Time(local, offset) => Value::Time(Time::constant(graph, local, offset)),
            Operation::Function(name) if operands.len() == 1 => Value::Number(numbers::unary(&name, number(0)?)?),
            Operation::Function(name) => Value::Number(numbers::binary(&name, number(0)?, number(1)?, last_constant)?),
            Operation::Float32 => Value::Number(number(0)?.to_float32()),
            Operation::Compare(operator) => Value::Number(operands[0].compare(&operator, operands[1])?),
            Operation::IsNull => Value::Number(truth(operands[0].is_null())),
            Operation::IsDistinct => {
                Value::Number(truth(is_true(0)? | operands[1].is_null().binary("Xor", operands[2].is_null())))
            }
            Operation::InNumbers(mut listed) => {
                listed.dedup();
                let found = number(0)?.look_up(listed.into_iter().map(|listed| (listed, 1)), 0);
                Value::Number(found.cast(Element::Double).null_if(operands[0].is_null()))
            }
            Operation::InTexts(listed) => Value::Number(operands[0].text()?.is_among(&listed)),
            Operation::Coalesce => choose(operands.iter().map(|&value| (!value.is_null(), value)).collect(), None)?,
            Operation::NullIf => choose(vec![(!is_true(0)?, operands[1])], None)?,
            Operation::Extreme => choose(vec![(is_true(0)? | operands[1].is_null(), operands[2])], Some(operands[1]))?,
            Operation::Case(count) => {
                let branches = (0..count).map(|at| Ok((is_true(at)?, operands[count + at])));
                choose(branches.collect::<Expressed<_>>()?, operands.get(2 * count).copied())?
            }
            Operation::Spell(kind @ (Kind::Date | Kind::Timestamp)) => {
                Value::Text(Text::spelled(time(0)?.spelled_part(kind), kind))
            }
            Operation::Spell(kind) => Value::Text(Text::spelled(number(0)?, kind)),
            Operation::DatePart(part) => Value::Number(time(0)?.part(part)?),
            Operation::DateTrunc(unit) => Value::Time(time(0)?.truncated(unit)),
            Operation::DateDiff(unit) => Value::Number(time(0)?.boundaries_until(time(1)?, unit)?),
            Operation::SecondsBetween => Value::Number(time(0)?.seconds_until(time(1)?)?),
            Operation::Shift(sign, how) => Value::Time(time(0)?.shifted(number(1)? * sign, how)?),
            Operation::InZone(zone) => Value::Time(time(0)?.in_zone(&zone)?),
        })
    }

    fn read(&self, name: &str, form: TextForm) -> Expressed<Value<'g>> {
        let &(column, input) = self.inputs.get(name).ok_or("a column is named twice")?;
        Ok(match (column.kind, form) {
            (Kind::Number | Kind::Boolean, TextForm::None) => Value::Number(input),
            (Kind::Date | Kind::Timestamp, TextForm::None) => Value::Time(Time::given(input, column)?),
            (Kind::Text, TextForm::Trimmed | TextForm::Code) => Value::Text(Text::given(input, column, form)),
            (Kind::Text, _) if !column.is_respelled => Value::Text(Text::given(input, column, form)),
            (Kind::Number | Kind::Boolean, _) if !column.is_respelled => Value::Text(Text::spelled(input, column.kind)),
            _ => return Err(format!("the text of `{name}` is respelled as it is read, which ONNX cannot do")),
        })
    }
}

/// Whether a change in an operand's last digit makes no larger one in the result.
fn is_continuous(operation: &Operation) -> bool {
    match operation {
        Operation::Function(name) => numbers::is_continuous(name),
        Operation::Float32 | Operation::IsNull | Operation::Coalesce | Operation::Case(_) => true,
        _ => false,
    }
}

/// For each row the first option whose condition holds, or else `otherwise`, or else null.
fn choose<'g>(options: Vec<(Wire<'g>, &Value<'g>)>, otherwise: Option<&Value<'g>>) -> Expressed<Value<'g>> {
    let &(condition, first) = options.first().ok_or("a choice has no options")?;
    let null = condition.graph.scalar(f64::NAN);
    let mut chosen = otherwise.cloned().unwrap_or_else(|| match first {
        Value::Number(_) => Value::Number(null),
        Value::Time(time) => Value::Time(time.null_like()),
        Value::Text(_) => Value::Text(Text::constant(condition.graph, None)),
    });
    for (condition, option) in options.into_iter().rev() {
        chosen = match option {
            Value::Number(number) => Value::Number(condition.select(*number, chosen.number()?)),
            Value::Time(time) => Value::Time(time.or_else(condition, chosen.time()?)),
            Value::Text(text) => Value::Text(text.or_else(condition, chosen.text()?)?),
        };
    }
    Ok(chosen)
}

impl<'g> Value<'g> {
    fn number(&self) -> Expressed<Wire<'g>> {
        if let Self::Number(number) = self { Ok(*number) } else { Err("a number is needed".into()) }
    }

    fn time(&self) -> Expressed<&Time<'g>> {
        if let Self::Time(time) = self { Ok(time) } else { Err("a time is needed".into()) }
    }

    fn text(&self) -> Expressed<&Text<'g>> {
        if let Self::Text(text) = self { Ok(text) } else { Err("text is needed".into()) }
    }

    fn is_null(&self) -> Wire<'g> {
        match self {
            Self::Number(number) => number.is_nan(),
            Self::Time(time) => time.is_null(),
            Self::Text(text) => text.is_among(&[]).is_nan(),
        }
    }

    fn compare(&self, operator: &str, other: &Self) -> Expressed<Wire<'g>> {
        match self {
            Self::Number(number) => Ok(numbers::compare(operator, *number, other.number()?)),
            Self::Time(time) => time.beside(other.time()?).map(|(left, right)| numbers::compare(operator, left, right)),
            Self::Text(text) => text.compare(operator, other.text()?),
        }
    }
}
