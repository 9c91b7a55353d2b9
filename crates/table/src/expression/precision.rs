//! 32-bit floats. A literal that meets one is rounded as it was, so that `x <= 0.2` holds where `x` is 0.2.

use super::{Operation, Program, Slot};
use crate::values::Kind;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Precision {
    /// It takes the precision of what it meets.
    Literal,
    Single,
}

impl Program {
    pub(super) fn marked(&mut self, slot: Slot, precision: Option<Precision>) -> Slot {
        self.precisions.extend(precision.map(|precision| (slot.index, precision)));
        slot
    }

    /// The precision in which some numbers meet. `None` is double.
    pub(super) fn precision_of(&self, slots: &[Slot]) -> Option<Precision> {
        slots.iter().try_fold(Precision::Literal, |so_far, slot| match self.precisions.get(&slot.index)? {
            Precision::Single => Some(Precision::Single),
            Precision::Literal => Some(so_far),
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
