//! An axis: where a value lies along it, and which values it names.

/// The share of its length that is left free beyond the data, so that no point lies on the frame.
const MARGIN: f64 = 0.04;

#[derive(Clone, Copy, PartialEq)]
pub enum Scale {
    Linear,
    /// Linear, with ticks only on whole numbers.
    Count,
    Logarithmic,
}

#[derive(Clone)]
pub struct Axis {
    pub name: String,
    scale: Scale,
    /// On the scale.
    ends: [f64; 2],
    /// Rising values and their labels.
    pub ticks: Vec<(f64, String)>,
}

impl Scale {
    fn apply(self, value: f64) -> f64 {
        if self == Self::Logarithmic { value.log10() } else { value }
    }
}

impl Axis {
    /// One that covers the finite `values`, with round ticks.
    pub fn new(name: impl Into<String>, scale: Scale, values: impl IntoIterator<Item = f64>) -> Self {
        let places = values.into_iter().map(|value| scale.apply(value)).filter(|place| place.abs() < 1e300);
        let (low, high) = places.map(|x| (x, x)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((0.0, 1.0));
        let size = low.abs().max(high.abs());
        let margin = match scale {
            _ if high - low > 1e-9 * size.max(1e-280) => MARGIN * (high - low),
            Scale::Logarithmic => 0.5,
            _ => size.max(1.0),
        };
        let mut axis = Self { name: name.into(), scale, ends: [low - margin, high + margin], ticks: Vec::new() };
        let is_wide = scale == Scale::Logarithmic && axis.ends[1] - axis.ends[0] > 0.9;
        axis.ticks = if is_wide { logarithmic_ticks(axis.ends) } else { even_ticks(axis.range(), scale) };
        axis
    }

    /// The same with ticks at these values, such as the ones that were measured.
    pub fn ticked_at(self, values: impl IntoIterator<Item = f64>) -> Self {
        let mut values: Vec<f64> = values.into_iter().filter(|value| self.place(*value).is_some()).collect();
        values.sort_by(f64::total_cmp);
        values.dedup();
        Self { ticks: values.into_iter().map(|value| (value, label(value))).collect(), ..self }
    }

    pub fn named(&self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self.clone() }
    }

    /// Its least and greatest value.
    pub fn range(&self) -> [f64; 2] {
        self.ends.map(|end| if self.scale == Scale::Logarithmic { 10f64.powf(end.clamp(-307.0, 307.0)) } else { end })
    }

    /// From 0 to 1 along it, unless the value is beyond it.
    pub fn place(&self, value: f64) -> Option<f64> {
        let along = self.along(value);
        (-1e-6..=1.0 + 1e-6).contains(&along).then(|| along.clamp(0.0, 1.0))
    }

    /// The same with what is beyond it at its end, as an interval's limit may be.
    pub fn clamped(&self, value: f64) -> f64 {
        if self.along(value) > 0.0 { self.along(value).min(1.0) } else { 0.0 }
    }

    fn along(&self, value: f64) -> f64 {
        (self.scale.apply(value) - self.ends[0]) / (self.ends[1] - self.ends[0])
    }
}

/// Every digit that the value needs, and no more.
fn label(value: f64) -> String {
    if value == 0.0 || (1e-4..1e7).contains(&value.abs()) { (value + 0.0).to_string() } else { format!("{value:e}") }
}

/// Parsing gives the double that prints as the round number.
fn decimal(digits: f64, exponent: i32) -> f64 {
    format!("{digits}e{exponent}").parse().unwrap_or(f64::NAN)
}

fn even_ticks([low, high]: [f64; 2], scale: Scale) -> Vec<(f64, String)> {
    let rough = ((high - low) / 6.5).max(if scale == Scale::Count { 1.0 } else { 1e-300 });
    let exponent = rough.log10().floor() as i32;
    let factor = [1.0, 2.0, 5.0].into_iter().find(|factor| decimal(*factor, exponent) >= rough).unwrap_or(10.0);
    let first = (low / decimal(factor, exponent)).ceil();
    let values = (0..8).map(|index| decimal((first + f64::from(index)) * factor, exponent));
    values.filter(|value| *value <= high).map(|value| (value, label(value))).collect()
}

/// At 1, 2 and 5 over a few decades, and at fewer over more.
fn logarithmic_ticks([low, high]: [f64; 2]) -> Vec<(f64, String)> {
    let factors: &[f64] = match high - low {
        ..3.0 => &[1.0, 2.0, 5.0],
        ..4.5 => &[1.0, 3.0],
        _ => &[1.0],
    };
    let stride = ((high - low) / 8.0).ceil() as i32;
    let exponents = (low.floor() as i32..=high.ceil() as i32).filter(|exponent| exponent % stride == 0);
    let values = exponents.flat_map(|exponent| factors.iter().map(move |factor| decimal(*factor, exponent)));
    values.filter(|value| (low..=high).contains(&value.log10())).map(|value| (value, label(value))).collect()
}

#[cfg(test)]
#[test]
fn ticks_are_round_and_enough_to_read_by() {
    for (scale, values, expected) in [
        (Scale::Linear, [0.0, 1.0], "0 0.2 0.4 0.6 0.8 1"),
        (Scale::Linear, [-3.0, 47.0], "0 10 20 30 40"),
        (Scale::Count, [1.0, 3.0], "1 2 3"),
        (Scale::Logarithmic, [1.0, 8.0], "1 2 5"),
        (Scale::Logarithmic, [21.0, 55.0], "30 40 50"),
        (Scale::Logarithmic, [0.02, 30.0], "0.03 0.1 0.3 1 3 10 30"),
        (Scale::Logarithmic, [1e-12, 1.0], "1e-12 1e-10 1e-8 1e-6 0.0001 0.01 1"),
    ] {
        assert_eq!(
            Vec::from_iter(Axis::new("", scale, values).ticks.into_iter().map(|tick| tick.1)).join(" "),
            expected
        );
    }
}
