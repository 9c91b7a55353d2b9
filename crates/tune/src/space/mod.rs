//! The settings that may be tried.

mod domain;
mod rule;
mod spec;

use std::collections::HashSet;

use paceline_table::{Predicate, Scalar};
use serde_json::{Map, Value};

pub(crate) use self::domain::{Domain, same};
pub use self::spec::Spec;
use crate::random::Random;
use crate::{Error, Result};

/// Each active parameter's value, by name.
pub type Parameters = Map<String, Value>;

/// Each parameter's level, or [`INACTIVE`].
pub(crate) type Setting = Vec<u64>;
pub(crate) const INACTIVE: u64 = u64::MAX;

/// A space of up to this many combinations is listed, so that its end is known exactly.
const MOST_LISTED: f64 = 200_000.0;
/// In a larger one, how many draws may be refused before it counts as exhausted.
const MOST_DRAWS: usize = 200_000;

#[derive(Debug, Clone)]
pub(crate) struct Parameter {
    pub name: String,
    pub domain: Domain,
    /// It is active only where this holds. It names only earlier parameters.
    pub when: Option<Predicate>,
    pub default: Option<Value>,
}

/// Parameters, and which of their combinations are allowed.
#[derive(Debug, Clone)]
pub struct Space {
    pub(crate) parameters: Vec<Parameter>,
    constraints: Vec<Predicate>,
    /// Every allowed setting, sorted, if they are few or come from a table.
    listed: Option<Vec<Setting>>,
    /// What a journal records of it.
    pub(crate) description: Value,
}

/// A value as people type it.
pub fn spelled(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

impl Space {
    fn new(parameters: Vec<Parameter>, constraints: Vec<Predicate>, description: Value) -> Result<Self> {
        let mut space = Self { parameters, constraints, listed: None, description };
        if space.parameters.iter().map(|parameter| parameter.domain.count() as f64).product::<f64>() <= MOST_LISTED {
            let mut partial = vec![Setting::new()];
            for parameter in &space.parameters {
                let extend = |start: &Setting| {
                    let levels = if space.is_active(parameter, start) {
                        0..=parameter.domain.count() - 1
                    } else {
                        INACTIVE..=INACTIVE
                    };
                    levels.map(|level| [start.as_slice(), &[level]].concat()).collect::<Vec<_>>()
                };
                partial = partial.iter().flat_map(extend).collect();
            }
            partial.retain(|setting| space.allows(setting));
            space.listed = Some(partial);
        }
        match space.untried(&HashSet::new(), &mut Random::new(0, 0, "any")) {
            Some(_) => Ok(space),
            None => Err(Error::usage("the space is empty: no setting that was drawn meets all its constraints")),
        }
    }

    /// The space of exactly these settings.
    pub(crate) fn listing(domains: Vec<(String, Domain)>, mut settings: Vec<Setting>) -> Self {
        settings.sort_unstable();
        let describe = |(name, domain): &(String, Domain)| {
            (name.clone(), (0..domain.count()).map(|level| domain.value(level)).collect())
        };
        let description = serde_json::json!({"parameters": domains.iter().map(describe).collect::<Map<_, _>>()});
        let parameters =
            domains.into_iter().map(|(name, domain)| Parameter { name, domain, when: None, default: None });
        Self { parameters: parameters.collect(), constraints: Vec::new(), listed: Some(settings), description }
    }

    /// The parameters' names, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.parameters.iter().map(|parameter| parameter.name.as_str())
    }

    /// The number of allowed settings, if it is known.
    pub fn size(&self) -> Option<usize> {
        self.listed.as_ref().map(Vec::len)
    }

    /// The setting of the defaults, if every active parameter has one and the constraints allow it.
    pub fn defaults(&self) -> Option<Parameters> {
        let mut given: Parameters = self
            .parameters
            .iter()
            .filter_map(|parameter| Some((parameter.name.clone(), parameter.default.clone()?)))
            .collect();
        let active = self.values(&self.setting_of(&given)?);
        given.retain(|name, _| active.contains_key(name));
        Some(given)
    }

    pub(crate) fn listed(&self) -> Option<&[Setting]> {
        self.listed.as_deref()
    }

    pub(crate) fn values(&self, setting: &[u64]) -> Parameters {
        let active = self.parameters.iter().zip(setting).filter(|(_, level)| **level != INACTIVE);
        active.map(|(parameter, &level)| (parameter.name.clone(), parameter.domain.value(level))).collect()
    }

    /// `None` if the values are not an allowed setting.
    pub(crate) fn setting_of(&self, values: &Parameters) -> Option<Setting> {
        let mut setting = Setting::new();
        for parameter in &self.parameters {
            setting.push(if self.is_active(parameter, &setting) {
                parameter.domain.level_of(values.get(&parameter.name)?)?
            } else {
                INACTIVE
            });
        }
        self.allows(&setting).then_some(setting)
    }

    /// A constraint on a parameter that is inactive does not apply.
    pub(crate) fn allows(&self, setting: &Setting) -> bool {
        match &self.listed {
            Some(listed) => listed.binary_search(setting).is_ok(),
            None => self.constraints.iter().all(|rule| self.truth(rule, setting) != Some(false)),
        }
    }

    /// Turns parameters off and on as their conditions say. One that comes on is drawn at random.
    pub(crate) fn settle(&self, mut setting: Setting, random: &mut Random) -> Setting {
        for (index, parameter) in self.parameters.iter().enumerate() {
            if !self.is_active(parameter, &setting) {
                setting[index] = INACTIVE;
            } else if setting[index] == INACTIVE {
                setting[index] = parameter.domain.level_at(random.uniform());
            }
        }
        setting
    }

    /// Any setting, which may not be allowed. Logarithmic ranges are drawn evenly in their logarithm.
    pub(crate) fn draw(&self, random: &mut Random) -> Setting {
        self.settle(vec![INACTIVE; self.parameters.len()], random)
    }

    /// An allowed setting that is not among those `tried`, if there is one.
    pub(crate) fn untried(&self, tried: &HashSet<Setting>, random: &mut Random) -> Option<Setting> {
        let draws = if self.listed.is_some() { 20 } else { MOST_DRAWS };
        let drawn =
            (0..draws).map(|_| self.draw(random)).find(|setting| !tried.contains(setting) && self.allows(setting));
        drawn.or_else(|| {
            let left: Vec<&Setting> = self.listed()?.iter().filter(|setting| !tried.contains(*setting)).collect();
            left.get(random.below(left.len())).map(|setting| setting.to_vec())
        })
    }

    /// Changes one parameter, and each other with a small chance. Ordered ones mostly move a little.
    pub(crate) fn mutate(&self, parent: &[u64], random: &mut Random) -> Setting {
        let is_free = |index: &usize| parent[*index] != INACTIVE && self.parameters[*index].domain.count() > 1;
        let (free, mut child): (Vec<usize>, _) = ((0..parent.len()).filter(is_free).collect(), parent.to_vec());
        let chosen = random.below(free.len());
        for (position, &index) in free.iter().enumerate() {
            if position != chosen && random.uniform() * free.len() as f64 > 0.5 {
                continue;
            }
            let (domain, level) = (&self.parameters[index].domain, parent[index]);
            child[index] = if domain.is_ordered() {
                let step = random.bell() * [0.03, 0.15, 0.15, 0.4][random.below(4)];
                match domain.level_at(domain.place(level) + step) {
                    moved if moved != level => moved,
                    _ if level == 0 || (step > 0.0 && level + 1 < domain.count()) => level + 1,
                    _ => level - 1,
                }
            } else {
                (level + 1 + random.below(domain.count() as usize - 1) as u64) % domain.count()
            };
        }
        self.settle(child, random)
    }

    fn is_active(&self, parameter: &Parameter, earlier: &[u64]) -> bool {
        parameter.when.as_ref().is_none_or(|rule| self.truth(rule, earlier) == Some(true))
    }

    fn truth(&self, rule: &Predicate, setting: &[u64]) -> Option<bool> {
        rule.holds(|index| match setting[index] {
            INACTIVE => Scalar::Null,
            level => rule::scalar(self.parameters[index].domain.value(level)),
        })
    }
}
