//! Asking Storm's master about a topology, and changing it. The numbers are field ids in Storm's `storm.thrift`.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use super::thrift::{CALL, Item, Message, REPLY};
use crate::{Error, Parameters, Result};

const DEFAULT_PORT: u16 = 6627;
const PATIENCE: Duration = Duration::from_secs(20);
/// A search of hours should outlive one dropped connection.
const ATTEMPTS: u32 = 3;

pub struct Nimbus {
    /// `host` or `host:port`.
    pub address: String,
    pub topology: String,
}

/// The cluster's own report on a topology.
#[derive(Debug, Clone)]
pub struct Report {
    pub id: String,
    pub is_active: bool,
    pub executors: Vec<Executor>,
    /// The latest error of any component.
    pub error: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Executor {
    pub component: String,
    /// Its first and last task.
    pub tasks: (u64, u64),
    pub worker: (String, u64),
    pub is_spout: bool,
    /// `None` until it has reported.
    pub counts: Option<Counts>,
}

/// Totals since an executor started, without Storm's own streams.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Counts {
    pub uptime: f64,
    pub emitted: f64,
    /// A spout's acknowledged tuples, or a bolt's executed ones.
    pub done: f64,
    pub failed: f64,
    /// The sum of a spout's complete latencies.
    pub milliseconds: f64,
}

/// What Nimbus answered, or why it would not.
type Answer<T> = std::result::Result<T, Refusal>;

/// An exception of Nimbus's.
pub struct Refusal {
    exception: &'static str,
    pub message: String,
}

const NOT_ALIVE: &str = "NotAliveException";
const INVALID: &str = "InvalidTopologyException";
const UNAUTHORIZED: &str = "AuthorizationException";

/// The exceptions that a method declares. A reply tells them apart only by their place, from 1.
fn exceptions(method: &str) -> &'static [&'static str] {
    match method {
        "getClusterInfo" | "getNimbusConf" => &[UNAUTHORIZED],
        "rebalance" => &[NOT_ALIVE, INVALID, UNAUTHORIZED],
        _ => &[NOT_ALIVE, UNAUTHORIZED],
    }
}

impl Nimbus {
    /// `None` if no topology of this name is running.
    pub fn report(&self) -> Result<Option<Report>> {
        let cluster = self.ask("getClusterInfo", vec![])?;
        let Some(summary) = cluster.field(3).items().iter().find(|listed| listed.field(2).text() == self.topology)
        else {
            return Ok(None);
        };
        let id = summary.field(1).text();
        // It can go between the two calls.
        let info = match self.call("getTopologyInfo", vec![(1, id.into())])? {
            Err(refusal) if refusal.exception == NOT_ALIVE => return Ok(None),
            answer => answer.map_err(|refusal| self.error("getTopologyInfo", refusal))?,
        };
        let errors = info.field(6).pairs().iter().flat_map(|(_, errors)| errors.items());
        let latest = errors.max_by_key(|error| error.field(2).number() as i64);
        Ok(Some(Report {
            id: id.into(),
            is_active: info.field(5).text() == "ACTIVE",
            executors: info.field(4).items().iter().map(executor).collect(),
            error: latest.and_then(|error| error.field(1).text().lines().next()).map(String::from),
        }))
    }

    /// The topology's configuration, over the cluster's.
    pub fn configuration(&self, id: &str) -> Result<Parameters> {
        let parse = |text: Item| serde_json::from_str::<Parameters>(text.text()).unwrap_or_default();
        let mut all = parse(self.ask("getNimbusConf", vec![])?);
        all.extend(parse(self.ask("getTopologyConf", vec![(1, id.into())])?));
        Ok(all)
    }

    pub fn rebalance(&self, workers: Option<u64>, executors: &BTreeMap<String, u64>) -> Result<Answer<()>> {
        let count = |count: u64| Item::Integer(count.min(i32::MAX as u64) as i64);
        let executors = executors.iter().map(|(name, &number)| (name.as_str().into(), count(number))).collect();
        let options =
            Item::Struct(vec![(1, count(0)), (2, workers.map_or(Item::Absent, count)), (3, Item::Map(executors))]);
        match self.call("rebalance", vec![(1, self.topology.as_str().into()), (2, options)])? {
            // That is no fault of the setting's, and every other would meet it too.
            Err(refusal) if refusal.exception == UNAUTHORIZED => Err(self.error("rebalance", refusal)),
            answer => Ok(answer.map(drop)),
        }
    }

    pub fn kill(&self, wait_seconds: u32) -> Result<()> {
        let options = Item::Struct(vec![(1, Item::Integer(wait_seconds.into()))]);
        self.ask("killTopologyWithOpts", vec![(1, self.topology.as_str().into()), (2, options)]).map(drop)
    }

    fn ask(&self, method: &str, arguments: Vec<(i16, Item)>) -> Result<Item> {
        self.call(method, arguments)?.map_err(|refusal| self.error(method, refusal))
    }

    fn error(&self, method: &str, Refusal { exception, message }: Refusal) -> Error {
        Error::Target(format!("Nimbus at {} refused {method} with {exception}: {message:.300}", self.address))
    }

    fn call(&self, method: &str, arguments: Vec<(i16, Item)>) -> Result<Answer<Item>> {
        let (call, mut attempt) = (Message { kind: CALL, name: method.into(), body: Item::Struct(arguments) }, 1);
        let reply = loop {
            match self.exchange(&call) {
                Ok(reply) => break reply,
                Err(cause) if attempt == ATTEMPTS => {
                    return Err(Error::Target(format!(
                        "cannot reach Nimbus at {}: {cause}; `nimbus` must name the leader's Thrift port, usually {DEFAULT_PORT}",
                        self.address
                    )));
                }
                Err(_) => std::thread::sleep(Duration::from_millis(400) * attempt),
            }
            attempt += 1;
        };
        // Field 0 is the result, and any other an exception whose own first field is its message.
        let refusal = |exception: Option<&&'static str>, body: &Item| Refusal {
            exception: exception.unwrap_or(&"an exception"),
            message: body.field(1).text().into(),
        };
        Ok(match &reply.body {
            body if reply.kind != REPLY => Err(refusal(None, body)),
            Item::Struct(fields) if fields.first().is_some_and(|(id, _)| *id != 0) => {
                Err(refusal(exceptions(method).get((fields[0].0 as usize).wrapping_sub(1)), &fields[0].1))
            }
            body => Ok(body.field(0).clone()),
        })
    }

    fn exchange(&self, call: &Message) -> io::Result<Message> {
        let addresses =
            self.address.to_socket_addrs().or_else(|_| (self.address.as_str(), DEFAULT_PORT).to_socket_addrs())?;
        let mut connected = Err(io::Error::other("the name has no address"));
        for address in addresses {
            connected = connected.or_else(|_| TcpStream::connect_timeout(&address, PATIENCE));
        }
        let mut stream = connected?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        call.send(&mut stream)?;
        Message::receive(&mut stream)
    }
}

fn executor(summary: &Item) -> Executor {
    let (stats, whole) = (summary.field(7), |item: &Item| item.number() as u64);
    let (bolt, spout) = (stats.field(3).field(1), stats.field(3).field(2));
    // A spout's counts are keyed by a stream's name, and a bolt's by a component and a stream.
    fn streams(windows: &Item) -> impl Iterator<Item = &(Item, Item)> {
        let is_own = |key: &Item| ![key, key.field(1), key.field(2)].iter().any(|name| name.text().starts_with("__"));
        windows.get(":all-time").pairs().iter().filter(move |(key, _)| is_own(key))
    }
    let total = |windows: &Item| streams(windows).map(|(_, count)| count.number()).sum::<f64>();
    let latency =
        |(stream, count): &(Item, Item)| count.number() * spout.field(3).get(":all-time").get(stream.text()).number();
    Executor {
        component: summary.field(2).text().into(),
        tasks: (whole(summary.field(1).field(1)), whole(summary.field(1).field(2))),
        worker: (summary.field(3).text().into(), whole(summary.field(4))),
        is_spout: *spout != Item::Absent,
        counts: (*stats != Item::Absent).then(|| Counts {
            uptime: summary.field(5).number(),
            emitted: total(stats.field(1)),
            done: total(spout.field(1)) + total(bolt.field(4)),
            failed: total(spout.field(2)),
            milliseconds: streams(spout.field(1)).map(latency).sum(),
        }),
    }
}

impl Report {
    pub fn is_running(&self) -> bool {
        self.is_active && !self.executors.is_empty()
    }

    pub fn workers(&self) -> u64 {
        self.executors.iter().map(|executor| &executor.worker).collect::<BTreeSet<_>>().len() as u64
    }

    /// A component's executors and tasks.
    pub fn parallelism(&self, component: &str) -> (u64, u64) {
        let executor = self.executors.iter().filter(|executor| executor.component == component);
        executor.fold((0, 0), |(executors, tasks), executor| {
            (executors + 1, tasks + 1 + executor.tasks.1.saturating_sub(executor.tasks.0))
        })
    }
}
