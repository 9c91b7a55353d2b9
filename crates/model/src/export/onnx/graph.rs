//! Building an ONNX graph. The field numbers are those of `onnx.proto`.

use std::cell::RefCell;
use std::collections::HashMap;

use super::protobuf::Message;
use super::wire::Wire;

const ML_DOMAIN: &str = "ai.onnx.ml";
const ML_OPERATORS: [&str; 2] = ["TreeEnsemble", "LabelEncoder"];

/// These must be given a second output, though nothing takes it.
const WITH_SECOND_OUTPUT: [&str; 2] = ["StringSplit", "TopK"];

/// `TensorProto.DataType`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Element {
    Float = 1,
    Byte = 2,
    Integer = 7,
    Text = 8,
    Double = 11,
}

/// A constant.
pub enum Tensor<'a> {
    Scalar(f64),
    Bytes(&'a [u8]),
    Integers(&'a [i64]),
    Texts(&'a [String]),
    Doubles(&'a [f64]),
    /// Doubles, as a matrix of one column.
    Column(&'a [f64]),
}

/// A setting of an operator.
pub enum Attribute<'a> {
    Integer(i64),
    Integers(&'a [i64]),
    Text(&'a str),
    Texts(&'a [String]),
    Tensor(Tensor<'a>),
}

/// The shape of an input or an output, which has any number of rows.
#[derive(Clone, Copy)]
pub enum Shape {
    Vector,
    Matrix(usize),
}

/// Where a value comes from. The messages lack the values' names, which are chosen last.
enum Source {
    Input(String),
    Constant(Message),
    Node { operator: &'static str, inputs: Vec<usize>, attributes: Vec<Message>, note: String },
}

/// A graph, which grows as its [`Wire`]s are combined. What no output needs is left out of the file.
#[derive(Default)]
pub struct Graph {
    values: RefCell<Vec<Source>>,
    scalars: RefCell<HashMap<u64, usize>>,
    inputs: RefCell<Vec<Message>>,
}

/// A result of the graph.
pub struct Output<'g> {
    pub name: String,
    pub value: Wire<'g>,
    pub element: Element,
    pub shape: Shape,
}

impl Tensor<'_> {
    fn encode(&self) -> Message {
        let head = |element: Element, shape: &[usize]| {
            let dimensions = shape.iter().fold(Message::default(), |message, &size| message.integer(1, size as i64));
            dimensions.integer(2, element as i64)
        };
        let doubles = |all: &[f64]| Vec::from_iter(all.iter().flat_map(|value| value.to_le_bytes()));
        match self {
            Self::Scalar(value) => head(Element::Double, &[]).bytes(9, value.to_le_bytes()),
            Self::Bytes(all) => head(Element::Byte, &[all.len()]).bytes(9, all),
            Self::Integers(all) => head(Element::Integer, &[all.len()])
                .bytes(9, Vec::from_iter(all.iter().flat_map(|value| value.to_le_bytes()))),
            Self::Texts(all) => head(Element::Text, &[all.len()]).repeated(6, *all),
            Self::Doubles(all) => head(Element::Double, &[all.len()]).bytes(9, doubles(all)),
            Self::Column(all) => head(Element::Double, &[all.len(), 1]).bytes(9, doubles(all)),
        }
    }
}

impl Attribute<'_> {
    fn encode(&self, name: &str) -> Message {
        let named = Message::default().bytes(1, name);
        match self {
            Self::Integer(value) => named.integer(3, *value).integer(20, 2),
            Self::Text(text) => named.bytes(4, text).integer(20, 3),
            Self::Tensor(tensor) => named.bytes(5, tensor.encode()).integer(20, 4),
            Self::Integers(values) => named.integers(8, values).integer(20, 7),
            Self::Texts(texts) => named.repeated(9, *texts).integer(20, 8),
        }
    }
}

impl Graph {
    fn add(&self, source: Source) -> Wire<'_> {
        let mut values = self.values.borrow_mut();
        values.push(source);
        Wire { graph: self, id: values.len() - 1 }
    }

    pub fn input(&self, name: &str, element: Element, shape: Shape) -> Wire<'_> {
        self.inputs.borrow_mut().push(value_info(name, element, shape));
        self.add(Source::Input(name.into()))
    }

    pub fn constant(&self, tensor: Tensor<'_>) -> Wire<'_> {
        self.add(Source::Constant(tensor.encode()))
    }

    pub fn scalar(&self, value: f64) -> Wire<'_> {
        let mut scalars = self.scalars.borrow_mut();
        let id = *scalars.entry(value.to_bits()).or_insert_with(|| self.constant(Tensor::Scalar(value)).id);
        Wire { graph: self, id }
    }

    pub fn apply(&self, operator: &'static str, inputs: &[Wire<'_>], attributes: &[(&str, Attribute<'_>)]) -> Wire<'_> {
        let inputs = inputs.iter().map(|wire| wire.id).collect();
        let attributes = attributes.iter().map(|(name, attribute)| attribute.encode(name)).collect();
        self.add(Source::Node { operator, inputs, attributes, note: String::new() })
    }

    /// Puts a sentence in the name of a wire's node, which a runtime prints if the node fails.
    pub fn annotate(&self, wire: Wire<'_>, sentence: &str) {
        if let Source::Node { note, .. } = &mut self.values.borrow_mut()[wire.id] {
            *note = format!(": {sentence}");
        }
    }

    /// The bytes of a `ModelProto`.
    pub fn to_model(&self, opset: i64, outputs: &[Output<'_>], metadata: &[(&str, String)]) -> Vec<u8> {
        let (values, names) = (self.values.borrow(), self.names());
        let (mut graph, mut has_ml) = (Message::default().bytes(2, "paceline"), false);
        for (id, _) in self.needed_by(outputs).into_iter().enumerate().filter(|(_, is_needed)| *is_needed) {
            match &values[id] {
                Source::Input(_) => {}
                Source::Constant(tensor) => graph = graph.bytes(5, Message(tensor.0.clone()).bytes(8, &names[id])),
                Source::Node { operator, inputs, attributes, note } => {
                    let is_ml = ML_OPERATORS.contains(operator);
                    let mut node = Message::default().repeated(1, inputs.iter().map(|&input| &names[input]));
                    node = node.bytes(2, &names[id]);
                    if WITH_SECOND_OUTPUT.contains(operator) {
                        node = node.bytes(2, format!("{}_unused", names[id]));
                    }
                    node = node.bytes(3, format!("{operator}_{id}{note}")).bytes(4, operator).repeated(5, attributes);
                    graph = graph.bytes(1, node.bytes(7, if is_ml { ML_DOMAIN } else { "" }));
                    has_ml |= is_ml;
                }
            }
        }
        graph = graph.repeated(11, self.inputs.borrow().iter());
        for Output { name, value, element, shape } in outputs {
            graph = graph.bytes(1, Message::default().bytes(1, &names[value.id]).bytes(2, name).bytes(4, "Identity"));
            graph = graph.bytes(12, value_info(name, *element, *shape));
        }
        let opsets = [("", opset)].into_iter().chain(has_ml.then_some((ML_DOMAIN, 5)));
        let opsets = opsets.map(|(domain, version)| Message::default().bytes(1, domain).integer(2, version));
        let metadata = metadata.iter().map(|(key, value)| Message::default().bytes(1, key).bytes(2, value));
        Message::default()
            .integer(1, 10)
            .bytes(2, "paceline")
            .bytes(7, graph)
            .repeated(8, opsets)
            .repeated(14, metadata)
            .0
    }

    /// Inputs are named by the user, so the other values begin with more underscores than any of those.
    fn names(&self) -> Vec<String> {
        let values = self.values.borrow();
        let underscores = |source: &Source| match source {
            Source::Input(name) => name.bytes().take_while(|&byte| byte == b'_').count(),
            _ => 0,
        };
        let prefix = "_".repeat(1 + values.iter().map(underscores).max().unwrap_or(0));
        let name = |(id, source): (usize, &Source)| match source {
            Source::Input(name) => name.clone(),
            _ => format!("{prefix}{id}"),
        };
        values.iter().enumerate().map(name).collect()
    }

    fn needed_by(&self, outputs: &[Output<'_>]) -> Vec<bool> {
        let values = self.values.borrow();
        let mut needed = vec![false; values.len()];
        outputs.iter().for_each(|output| needed[output.value.id] = true);
        for (id, source) in values.iter().enumerate().rev() {
            if let (true, Source::Node { inputs, .. }) = (needed[id], source) {
                inputs.iter().for_each(|&input| needed[input] = true);
            }
        }
        needed
    }
}

fn value_info(name: &str, element: Element, shape: Shape) -> Message {
    let mut dimensions = vec![Message::default().bytes(2, "rows")];
    if let Shape::Matrix(columns) = shape {
        dimensions.push(Message::default().integer(1, columns as i64));
    }
    let tensor = Message::default().integer(1, element as i64).bytes(2, Message::default().repeated(1, dimensions));
    Message::default().bytes(1, name).bytes(2, Message::default().bytes(1, tensor))
}
