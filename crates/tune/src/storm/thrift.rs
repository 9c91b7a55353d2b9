//! As much of Thrift's framed binary protocol as Nimbus needs, with values that describe themselves.

use std::io::{self, Read, Write};

const MOST_FRAME_BYTES: usize = 64 << 20;
const MOST_DEPTH: usize = 32;
const VERSION: u32 = 0x8001_0000;
pub const CALL: u8 = 1;
pub const REPLY: u8 = 2;

#[derive(Debug, Clone, PartialEq)]
pub enum Item {
    /// What looking up something absent gives.
    Absent,
    Integer(i64),
    Real(f64),
    Text(String),
    Struct(Vec<(i16, Item)>),
    Map(Vec<(Item, Item)>),
    List(Vec<Item>),
}

pub struct Message {
    pub kind: u8,
    pub name: String,
    pub body: Item,
}

impl Item {
    pub fn field(&self, id: i16) -> &Self {
        let Self::Struct(fields) = self else { return &Self::Absent };
        fields.iter().find(|(field, _)| *field == id).map_or(&Self::Absent, |(_, item)| item)
    }

    pub fn get(&self, key: &str) -> &Self {
        self.pairs().iter().find(|(name, _)| name.text() == key).map_or(&Self::Absent, |(_, item)| item)
    }

    pub fn pairs(&self) -> &[(Self, Self)] {
        if let Self::Map(pairs) = self { pairs } else { &[] }
    }

    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub fn text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }

    pub fn number(&self) -> f64 {
        match *self {
            Self::Integer(integer) => integer as f64,
            Self::Real(real) => real,
            _ => 0.0,
        }
    }

    /// Integers are sent in 32 bits, which is all that Nimbus's arguments have.
    fn tag(&self) -> u8 {
        match self {
            Self::Absent => 0,
            Self::Real(_) => 4,
            Self::Integer(_) => 8,
            Self::Text(_) => 11,
            Self::Struct(_) => 12,
            Self::Map(_) => 13,
            Self::List(_) => 15,
        }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        let length = |count: usize| (count as u32).to_be_bytes();
        match self {
            Self::Absent => {}
            Self::Integer(integer) => out.extend((*integer as i32).to_be_bytes()),
            Self::Real(real) => out.extend(real.to_be_bytes()),
            Self::Text(text) => out.extend(length(text.len()).into_iter().chain(text.bytes())),
            Self::Struct(fields) => {
                for (id, item) in fields.iter().filter(|(_, item)| *item != Self::Absent) {
                    out.extend([item.tag()].into_iter().chain(id.to_be_bytes()));
                    item.encode(out);
                }
                out.push(0);
            }
            Self::Map(pairs) => {
                out.extend(
                    pairs
                        .first()
                        .map_or([11, 8], |(key, item)| [key.tag(), item.tag()])
                        .into_iter()
                        .chain(length(pairs.len())),
                );
                pairs.iter().flat_map(|(key, item)| [key, item]).for_each(|item| item.encode(out));
            }
            Self::List(items) => {
                out.extend([items.first().map_or(12, Self::tag)].into_iter().chain(length(items.len())));
                items.iter().for_each(|item| item.encode(out));
            }
        }
    }

    fn decode(tag: u8, bytes: &mut &[u8], depth: usize) -> Option<Self> {
        let depth = Some(depth + 1).filter(|depth| *depth <= MOST_DEPTH)?;
        Some(match tag {
            2 | 3 => Self::Integer(i8::from_be_bytes(take(bytes)?).into()),
            4 => Self::Real(f64::from_be_bytes(take(bytes)?)),
            6 => Self::Integer(i16::from_be_bytes(take(bytes)?).into()),
            8 => Self::Integer(i32::from_be_bytes(take(bytes)?).into()),
            10 => Self::Integer(i64::from_be_bytes(take(bytes)?)),
            11 => {
                let length = u32::from_be_bytes(take(bytes)?) as usize;
                Self::Text(String::from_utf8_lossy(bytes.split_off(..length)?).into_owned())
            }
            12 => {
                let mut fields = Vec::new();
                while let [tag @ 1..=u8::MAX] = take(bytes)? {
                    fields.push((i16::from_be_bytes(take(bytes)?), Self::decode(tag, bytes, depth)?));
                }
                Self::Struct(fields)
            }
            13 => {
                let ([key, item], count) = (take(bytes)?, u32::from_be_bytes(take(bytes)?));
                let pair = |_| Some((Self::decode(key, bytes, depth)?, Self::decode(item, bytes, depth)?));
                Self::Map((0..count).map(pair).collect::<Option<_>>()?)
            }
            14 | 15 => {
                let ([item], count) = (take(bytes)?, u32::from_be_bytes(take(bytes)?));
                Self::List((0..count).map(|_| Self::decode(item, bytes, depth)).collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

impl From<&str> for Item {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl Message {
    pub fn send(&self, out: &mut impl Write) -> io::Result<()> {
        let mut frame = (VERSION | u32::from(self.kind)).to_be_bytes().to_vec();
        // The number is the call's place on its connection, and each call has a connection of its own.
        [&Item::from(self.name.as_str()), &Item::Integer(1), &self.body]
            .into_iter()
            .for_each(|item| item.encode(&mut frame));
        out.write_all(&[&(frame.len() as u32).to_be_bytes(), frame.as_slice()].concat())
    }

    pub fn receive(input: &mut impl Read) -> io::Result<Self> {
        let foreign = || io::Error::other("what answers there does not speak Nimbus's plain Thrift");
        let (mut length, mut frame) = ([0; 4], Vec::new());
        input.read_exact(&mut length)?;
        let length =
            Some(u32::from_be_bytes(length) as usize).filter(|size| *size <= MOST_FRAME_BYTES).ok_or_else(foreign)?;
        input.take(length as u64).read_to_end(&mut frame)?;
        let parse = |bytes: &mut &[u8]| {
            let head = Some(u32::from_be_bytes(take(bytes)?)).filter(|head| head & 0xffff_0000 == VERSION)?;
            let (name, _) = (Item::decode(11, bytes, 0)?, take::<4>(bytes)?);
            Some(Self { kind: head as u8, name: name.text().into(), body: Item::decode(12, bytes, 0)? })
        };
        parse(&mut frame.as_slice()).ok_or_else(foreign)
    }
}
