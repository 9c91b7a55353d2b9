//! XMLBIF 0.3, and the element names of its predecessors. Entities that a DTD declares are not expanded.

use paceline_files::Input;
use quick_xml::Reader;
use quick_xml::events::Event;

use super::network::{Conditional, Network, Variable};
use super::{at_line, content, text_of, weight};
use crate::Result;
use crate::error::quoted;

#[derive(Default)]
struct Builder {
    network: Network,
    /// The open elements, in lower case.
    open: Vec<String>,
    text: String,
}

pub fn read(input: &Input) -> Result<Network> {
    let text = text_of(input)?;
    let (mut reader, mut builder) = (Reader::from_str(&text), Builder::default());
    reader.config_mut().expand_empty_elements = true;
    let (mut line, mut counted) = (1, 0);
    loop {
        let event = reader.read_event();
        let position = (reader.buffer_position() as usize).clamp(counted, text.len());
        line += text.as_bytes()[counted..position].iter().filter(|&&byte| byte == b'\n').count() as u64;
        counted = position;
        match event {
            Ok(Event::Eof) if builder.open.is_empty() => break,
            Ok(event) => builder.take(event, line),
            Err(error) => Err(format!("the XML is damaged: {:.200}", error.to_string())),
        }
        .map_err(|problem| at_line(input.path(), line, problem))?;
    }
    if builder.network.variables.is_empty() {
        return Err(content(input.path(), "has no VARIABLE element, so it is not XMLBIF"));
    }
    Ok(builder.network)
}

impl Builder {
    fn take(&mut self, event: Event, line: u64) -> Result<(), String> {
        match event {
            Event::Start(element) => {
                let name = String::from_utf8_lossy(element.local_name().as_ref()).to_lowercase();
                match name.as_str() {
                    "variable" => {
                        let mut kinds = element
                            .attributes()
                            .flatten()
                            .filter(|attribute| attribute.key.as_ref().eq_ignore_ascii_case(b"type"));
                        if let Some(kind) =
                            kinds.find(|attribute| [&b"decision"[..], b"utility"].contains(&&*attribute.value))
                        {
                            return Err(format!(
                                "a {} variable belongs to an influence diagram, which is not supported",
                                quoted(String::from_utf8_lossy(&kind.value))
                            ));
                        }
                        self.network.variables.push(Variable { line, ..Variable::default() });
                    }
                    "definition" | "probability" => {
                        self.network.conditionals.push(Conditional { line, ..Conditional::default() })
                    }
                    _ => {}
                }
                self.open.push(name);
                self.text.clear();
            }
            Event::Text(text) => {
                self.text +=
                    &text.unescape().map_err(|error| format!("the XML is damaged: {:.200}", error.to_string()))?
            }
            Event::CData(text) => self.text += &String::from_utf8_lossy(&text),
            Event::End(_) => {
                let (name, text) =
                    (self.open.pop().unwrap_or_default(), std::mem::take(&mut self.text).trim().to_owned());
                let last = (self.network.variables.last_mut(), self.network.conditionals.last_mut());
                match (self.open.last().map_or("", String::as_str), name.as_str(), last) {
                    ("variable", "name", (Some(declared), _)) => declared.name = text,
                    ("variable", "outcome" | "value", (Some(declared), _)) => declared.states.push(text),
                    ("definition" | "probability", "for", (_, Some(conditional))) => conditional.child = text,
                    ("definition" | "probability", "given", (_, Some(conditional))) => conditional.parents.push(text),
                    ("definition" | "probability", "table", (_, Some(conditional))) => {
                        conditional.flat = Some(
                            text.split_whitespace()
                                .map(|word| weight(word.trim_end_matches(',')))
                                .collect::<Result<_, _>>()?,
                        );
                    }
                    _ => {}
                }
            }
            Event::Eof => return Err("the file ends inside an element; it may be a truncated copy".into()),
            _ => {}
        }
        Ok(())
    }
}
