//! The random forest that picks a schedule from a graph's traits. It is an ordinary model file, trained on measured runs.

use std::path::Path;

use paceline_belief::TRAITS;
use paceline_belief::schedule::Schedule;
use paceline_job::devices::Device;
use paceline_job::{Error, ErrorKind, Result, message, option};
use paceline_learn::rows::Batch;
use paceline_model::Model;

/// A forest whose features are traits and whose classes are schedules.
pub struct Chooser(pub Model);

impl Chooser {
    /// The one in a file, or else the shipped one.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        path.map_or_else(|| Model::from_bytes(include_bytes!("chooser.json"), &"the shipped chooser"), Model::load)
            .map(Self)
    }

    /// The likeliest of the candidates to be fast.
    pub fn choose(&self, traits: &[f64; TRAITS.len()], candidates: &[Schedule]) -> Result<Schedule> {
        let foreign = || {
            Error::new(
                ErrorKind::Format,
                message!("the ", option("chooser"), " file is another kind of model; make one with `paceline chooser`"),
            )
        };
        let encoding = &self.0.encoding;
        let feature = |name: &str| TRAITS.iter().position(|known| *known == name).map(|index| vec![traits[index]]);
        let features = encoding.names().iter().map(|name| feature(name)).collect::<Option<_>>();
        let features = features.filter(|_| encoding.dictionaries.iter().all(Option::is_none)).ok_or_else(foreign)?;
        let shares =
            self.0.scorer(&Device::Cpu)?.predictions(&Batch { features, targets: vec![0.0], ..Batch::default() })?;
        let classes = encoding.labels.as_ref().ok_or_else(foreign)?.names();
        let share = |&schedule: &Schedule| {
            classes.iter().position(|class| class == schedule.name()).map(|class| (schedule, shares[class][0]))
        };
        Ok(candidates.iter().filter_map(share).max_by(|a, b| a.1.total_cmp(&b.1)).ok_or_else(foreign)?.0)
    }
}
