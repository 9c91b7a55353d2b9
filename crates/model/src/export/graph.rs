//! Building an ONNX graph. The field numbers are those of `onnx.proto`.

use super::protobuf::Message;

/// `TensorProto.DataType`.
const UINT8: i64 = 2;
pub const INT64: i64 = 7;
const DOUBLE: i64 = 11;

const ML_DOMAIN: &str = "ai.onnx.ml";

/// A value in the graph, by its name.
pub type Wire = String;

/// A constant.
pub enum Tensor<'a> {
    Bytes(&'a [u8]),
    Integers(&'a [i64]),
    Doubles(&'a [f64]),
    /// Doubles, as a matrix of one column.
    Column(&'a [f64]),
}

/// A setting of an operator.
pub enum Attribute<'a> {
    Integer(i64),
    Integers(&'a [i64]),
    Tensor(Tensor<'a>),
}

/// A graph whose inputs and outputs are matrices of doubles with any number of rows.
#[derive(Default)]
pub struct Graph {
    nodes: Vec<Message>,
    constants: Vec<Message>,
    inputs: Vec<Message>,
    outputs: Vec<Message>,
    has_trees: bool,
}

impl Tensor<'_> {
    fn encode(&self) -> Message {
        let (kind, length, raw): (_, _, Vec<u8>) = match self {
            Self::Bytes(bytes) => (UINT8, bytes.len(), bytes.to_vec()),
            Self::Integers(all) => (INT64, all.len(), all.iter().flat_map(|value| value.to_le_bytes()).collect()),
            Self::Doubles(all) | Self::Column(all) => {
                (DOUBLE, all.len(), all.iter().flat_map(|value| value.to_le_bytes()).collect())
            }
        };
        let shape = [length as i64, 1];
        let rank = if matches!(self, Self::Column(_)) { 2 } else { 1 };
        Message::default().integers(1, &shape[..rank]).integer(2, kind).bytes(9, raw)
    }
}

impl Attribute<'_> {
    fn encode(&self, name: &str) -> Message {
        let named = Message::default().bytes(1, name);
        match self {
            Self::Integer(value) => named.integer(3, *value).integer(20, 2),
            Self::Tensor(tensor) => named.bytes(5, tensor.encode()).integer(20, 4),
            Self::Integers(values) => named.integers(8, values).integer(20, 7),
        }
    }
}

impl Graph {
    pub fn input(&mut self, name: &str, columns: usize) -> Wire {
        self.inputs.push(matrix(name, columns));
        name.to_owned()
    }

    pub fn output(&mut self, name: &str, columns: usize, value: &str) {
        self.nodes.push(Message::default().bytes(1, value).bytes(2, name).bytes(4, "Identity"));
        self.outputs.push(matrix(name, columns));
    }

    pub fn constant(&mut self, tensor: Tensor<'_>) -> Wire {
        let name = format!("constant_{}", self.constants.len());
        self.constants.push(tensor.encode().bytes(8, &name));
        name
    }

    pub fn apply(&mut self, operator: &str, inputs: &[&str]) -> Wire {
        self.apply_with(operator, inputs, &[])
    }

    pub fn apply_with(&mut self, operator: &str, inputs: &[&str], attributes: &[(&str, Attribute<'_>)]) -> Wire {
        let (output, is_trees) = (format!("{operator}_{}", self.nodes.len()), operator == "TreeEnsemble");
        let node = Message::default().repeated(1, inputs).bytes(2, &output).bytes(3, &output).bytes(4, operator);
        let node = node.repeated(5, attributes.iter().map(|(name, attribute)| attribute.encode(name)));
        self.nodes.push(node.bytes(7, if is_trees { ML_DOMAIN } else { "" }));
        self.has_trees |= is_trees;
        output
    }

    /// The bytes of a `ModelProto`.
    pub fn into_model(self) -> Vec<u8> {
        let graph = Message::default().repeated(1, self.nodes).bytes(2, "paceline").repeated(5, self.constants);
        let graph = graph.repeated(11, self.inputs).repeated(12, self.outputs);
        let opsets = [("", 18)].into_iter().chain(self.has_trees.then_some((ML_DOMAIN, 5)));
        let opsets = opsets.map(|(domain, version)| Message::default().bytes(1, domain).integer(2, version));
        Message::default().integer(1, 10).bytes(2, "paceline").bytes(7, graph).repeated(8, opsets).0
    }
}

/// A `ValueInfoProto`.
fn matrix(name: &str, columns: usize) -> Message {
    let dimensions = [Message::default().bytes(2, "rows"), Message::default().integer(1, columns as i64)];
    let tensor = Message::default().integer(1, DOUBLE).bytes(2, Message::default().repeated(1, dimensions));
    Message::default().bytes(1, name).bytes(2, Message::default().bytes(1, tensor))
}
