//! 32-bit floats. A literal that meets one is rounded as it was, so that `x <= 0.2` holds where `x` is 0.2.

use super::{DatePart, Operation, Program, Slot, Syntax};
use crate::values::Kind;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Precision {
    /// A literal or an integer, which takes the precision of what it meets.
    Exact,
    Single,
}

/// The functions that give an integer whatever they are given, apart from the parts of a time.
const COUNTING: [&str; 6] = ["length", "strpos", "sign", "date_diff", "CAST AS INTEGER", "TRY_CAST AS INTEGER"];

impl Precision {
    /// That of a function's result, where it does not follow from the operands'.
    pub(super) fn of_call(name: &str, arguments: &[Syntax]) -> Option<Self> {
        let part = match (name, arguments) {
            ("date_part", [Syntax::Text(part), ..]) => &part.to_lowercase(),
            _ => name,
        };
        (COUNTING.contains(&name) || (part != "epoch" && DatePart::named(part).is_some())).then_some(Self::Exact)
    }
}

impl Program {
    /// Whether any step computes in 32 bits.
    pub(crate) fn has_float32(&self) -> bool {
        self.precisions.values().any(|&precision| precision == Precision::Single)
    }

    pub(super) fn marked(&mut self, slot: Slot, precision: Option<Precision>) -> Slot {
        self.precisions.extend(precision.map(|precision| (slot.index, precision)));
        slot
    }

    /// The precision in which some numbers meet. `None` is double.
    pub(super) fn precision_of(&self, slots: &[Slot]) -> Option<Precision> {
        slots.iter().try_fold(Precision::Exact, |so_far, slot| match self.precisions.get(&slot.index)? {
            Precision::Single => Some(Precision::Single),
            Precision::Exact => Some(so_far),
        })
    }

    /// A number in this precision.
    pub(super) fn rounded(&mut self, slot: Slot, precision: Option<Precision>) -> Slot {
        if precision != Some(Precision::Single) {
            return self.marked(slot, precision);
        }
        let single = self.map(Kind::Number, slot, |number| f64::from(number as f32));
        self.described(single, Operation::Float32);
        self.marked(single, precision)
    }

    /// The result of a function that makes a double of integers, as a division does.
    pub(super) fn inexact(&mut self, result: Slot) -> Slot {
        if self.precision_of(&[result]) == Some(Precision::Exact) {
            self.precisions.remove(&result.index);
        }
        result
    }

    /// An operator, whose operands and result have the precision in which they meet.
    pub(super) fn arithmetic(
        &mut self,
        name: &str,
        left: Slot,
        right: Slot,
        function: impl Fn(f64, f64) -> f64 + Send + Sync + 'static,
    ) -> Slot {
        let precision = self.precision_of(&[left, right]);
        let (left, right) = (self.rounded(left, precision), self.rounded(right, precision));
        let result = self.zip(Kind::Number, left, right, function);
        self.described_as(result, name);
        self.rounded(result, precision)
    }
}
