//! Bayesian networks that are built by name, or learned from rows.

use std::path::Path;

use paceline_belief::bayes;
pub use paceline_belief::bayes::Node;

use crate::{Data, Error, Graph, Result, Runner};

impl Graph {
    /// A Bayesian network with named variables and states.
    pub fn from_nodes(nodes: &[Node]) -> Result<Self> {
        Ok(Self(bayes::model(nodes).map_err(Error::data)?.into()))
    }

    /// Writes such a network as XMLBIF, which `paceline infer` reads.
    pub fn save_nodes(nodes: &[Node], path: impl AsRef<Path>) -> Result<()> {
        Self::from_nodes(nodes)?;
        if !path.as_ref().extension().is_some_and(|end| ["xml", "xmlbif", "bifxml"].iter().any(|known| end == *known)) {
            return Err(Error::usage("a network is saved as XMLBIF; end the name with .xml"));
        }
        Ok(paceline_files::replace(path.as_ref(), |out| out.write_all(bayes::xmlbif(nodes).as_bytes()))?)
    }
}

impl Runner {
    /// Fills in the nodes' tables from complete rows, with `prior` added to every count.
    pub fn learn_tables(&self, nodes: &mut [Node], rows: &Data, prior: f64) -> Result<()> {
        let learned = self.within(|context| {
            let mut learned = nodes.to_vec();
            paceline_infer::learn(&mut learned, &rows.0, prior, context).map(|()| learned)
        })?;
        nodes.clone_from_slice(&learned);
        Ok(())
    }
}
