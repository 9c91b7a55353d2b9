//! The values of a graph, with operators so that formulas on them read as they would on numbers.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Not, Sub};

use super::graph::{Attribute, Element, Graph, Tensor};

pub const COLUMNS: (&str, Attribute<'_>) = ("axis", Attribute::Integer(1));

/// A tensor in a graph.
#[derive(Clone, Copy)]
pub struct Wire<'g> {
    pub graph: &'g Graph,
    pub(super) id: usize,
}

/// A wire, or a number that becomes a constant.
pub trait Operand<'g> {
    fn in_graph(self, graph: &'g Graph) -> Wire<'g>;
}

impl<'g> Operand<'g> for Wire<'g> {
    fn in_graph(self, _: &'g Graph) -> Self {
        self
    }
}

impl<'g> Operand<'g> for f64 {
    fn in_graph(self, graph: &'g Graph) -> Wire<'g> {
        graph.scalar(self)
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $onnx:literal,)*) => {$(
        impl<'g, T: Operand<'g>> $operator<T> for Wire<'g> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary($onnx, other)
            }
        }
    )*};
}

operators! { Add add "Add", Sub sub "Sub", Mul mul "Mul", Div div "Div", BitAnd bitand "And", BitOr bitor "Or", }

impl Not for Wire<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary("Not")
    }
}

impl<'g> Wire<'g> {
    pub fn unary(self, operator: &'static str) -> Self {
        self.graph.apply(operator, &[self], &[])
    }

    pub fn binary(self, operator: &'static str, other: impl Operand<'g>) -> Self {
        self.graph.apply(operator, &[self, other.in_graph(self.graph)], &[])
    }

    pub fn cast(self, to: Element) -> Self {
        self.graph.apply("Cast", &[self], &[("to", Attribute::Integer(to as i64))])
    }

    pub fn floor(self) -> Self {
        self.unary("Floor")
    }

    pub fn abs(self) -> Self {
        self.unary("Abs")
    }

    pub fn is_nan(self) -> Self {
        self.unary("IsNaN")
    }

    pub fn is_finite(self) -> Self {
        self.abs().less(f64::INFINITY)
    }

    pub fn less(self, other: impl Operand<'g>) -> Self {
        self.binary("Less", other)
    }

    pub fn greater(self, other: impl Operand<'g>) -> Self {
        self.binary("Greater", other)
    }

    pub fn at_least(self, other: impl Operand<'g>) -> Self {
        self.binary("GreaterOrEqual", other)
    }

    pub fn equals(self, other: impl Operand<'g>) -> Self {
        self.binary("Equal", other)
    }

    /// `yes` where this condition holds, and elsewhere `no`.
    pub fn select(self, yes: impl Operand<'g>, no: impl Operand<'g>) -> Self {
        self.graph.apply("Where", &[self, yes.in_graph(self.graph), no.in_graph(self.graph)], &[])
    }

    /// NaN where `condition` holds.
    pub fn null_if(self, condition: Self) -> Self {
        condition.select(f64::NAN, self)
    }

    pub fn trunc(self) -> Self {
        self.less(0.0).select(self.unary("Ceil"), self.floor())
    }

    /// Halves go away from zero, where ONNX's own `Round` takes them to the even neighbour.
    pub fn round(self) -> Self {
        let whole = self.trunc();
        (self - whole).abs().at_least(0.5).select(whole + self.less(0.0).select(-1.0, 1.0), whole)
    }

    /// The nearest 32-bit float, as a double.
    pub fn to_float32(self) -> Self {
        self.cast(Element::Float).cast(Element::Double)
    }

    /// The entries of `table` at these positions, which are integers.
    pub fn gather(self, table: &[f64]) -> Self {
        self.graph.constant(Tensor::Doubles(table)).binary("Gather", self)
    }

    /// How many of the ascending `cuts` lie below each number, as an integer; 0 for NaN. It is a binary search.
    pub fn count_below(self, cuts: &[f64]) -> Self {
        let size = (cuts.len() + 1).next_power_of_two().max(2);
        // Entry n is the nth cut, so a count may rise to n if that is below the number.
        let padded =
            [f64::NEG_INFINITY].into_iter().chain(cuts.iter().copied()).chain(std::iter::repeat(f64::INFINITY));
        let table = self.graph.constant(Tensor::Doubles(&Vec::from_iter(padded.take(size))));
        let mut count = self.graph.constant(Tensor::Integers(&[0]));
        for bit in (0..size.ilog2()).rev() {
            let higher = count + self.graph.constant(Tensor::Integers(&[1 << bit]));
            count = table.binary("Gather", higher).less(self).select(higher, count);
        }
        count
    }

    /// For each number, the integer that is listed with it, or else `otherwise`. No number is listed twice.
    pub fn look_up(self, entries: impl IntoIterator<Item = (f64, i64)>, otherwise: i64) -> Self {
        let (keys, values): (Vec<f64>, Vec<i64>) = entries.into_iter().unzip();
        if keys.is_empty() {
            return self.graph.constant(Tensor::Integers(&[otherwise]));
        }
        let attributes = [
            ("keys_tensor", Attribute::Tensor(Tensor::Doubles(&keys))),
            ("values_int64s", Attribute::Integers(&values)),
            ("default_int64", Attribute::Integer(otherwise)),
        ];
        self.graph.apply("LabelEncoder", &[self], &attributes)
    }

    /// Some columns of a matrix.
    pub fn pick(self, columns: &[i64]) -> Self {
        self.graph.apply("Gather", &[self, self.graph.constant(Tensor::Integers(columns))], &[COLUMNS])
    }

    /// A vector as a matrix of one column.
    pub fn to_column(self) -> Self {
        self.binary("Unsqueeze", self.graph.constant(Tensor::Integers(&[1])))
    }

    /// The weighted sum of a matrix's columns, as a matrix of one column.
    pub fn weighted_sum(self, weights: &[f64]) -> Self {
        self.binary("MatMul", self.graph.constant(Tensor::Column(weights)))
    }
}
