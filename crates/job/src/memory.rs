//! The memory that a job may take, and refusing one that cannot fit in it.

use std::path::Path;

use paceline_gpu::Size;
use paceline_runtime::Worker;

use crate::{Error, Message, Result, gather, message};

/// The memory of the program itself.
pub const PROGRAM_BYTES: f64 = 18e6;

/// The environment variable that, set to `off`, lets any job start.
const SWITCH: &str = "PACELINE_MEMORY_CHECK";

/// A job is refused only if its estimate is this many times the room. For features with few values, an estimate can be
/// 1.3 times what the job takes.
const SLACK: f64 = 1.5;

/// The bytes that a process can still take, and what sets that limit.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Room {
    bytes: u64,
    limit: String,
}

impl Room {
    /// The least that any rank has, so that all decide alike. `None` where no limit is known.
    ///
    /// Other programs' memory counts as free, since they may give it back.
    pub fn shared(worker: &Worker) -> Result<Option<Self>> {
        let is_off = std::env::var(SWITCH).is_ok_and(|value| value.eq_ignore_ascii_case("off"));
        let local = Self::under(Path::new("/")).filter(|_| !is_off);
        Ok(gather(&local, worker)?.into_iter().flatten().min())
    }

    /// The bytes that this process can still take, where a limit is known.
    pub fn bytes_here() -> Option<u64> {
        Self::under(Path::new("/")).map(|room| room.bytes)
    }

    /// Whether an estimate is beyond doubt too much.
    pub fn lacks(&self, bytes: u64) -> bool {
        bytes as f64 > SLACK * self.bytes as f64
    }

    /// Fails if it is. `remedies` are the ways to need less.
    pub fn require(&self, bytes: u64, what: &str, remedies: impl Into<Message>) -> Result<()> {
        let (needed, left, limit) = (Size(bytes), Size(self.bytes), &self.limit);
        match self.lacks(bytes) {
            false => Ok(()),
            true => Err(Error::data(message!(
                "{what} needs about {needed} of memory, but {limit} leaves {left}; ",
                remedies,
                "; or set {SWITCH}=off to try anyway"
            ))),
        }
    }

    /// From Linux's files below `root`. Other systems have none, and grow their swap as they need it.
    fn under(root: &Path) -> Option<Self> {
        let read = |path: &str| std::fs::read_to_string(root.join(path)).unwrap_or_default();
        let [machine, status, limits] = ["proc/meminfo", "proc/self/status", "proc/self/limits"].map(read);
        let kilobytes = |text: &str, label: &str| number_after(text, label).map(|count| count.saturating_mul(1024));
        let swap = kilobytes(&machine, "SwapTotal:").unwrap_or(0);
        let all = [
            ("this machine", kilobytes(&machine, "MemTotal:").map(|bytes| bytes.saturating_add(swap)), "RssAnon:"),
            ("the container's or batch job's limit", group_limit(root, &read("proc/self/cgroup"), swap), "RssAnon:"),
            ("`ulimit -v`", number_after(&limits, "Max address space"), "VmSize:"),
            ("`ulimit -d`", number_after(&limits, "Max data size"), "VmData:"),
        ];
        let room = |(limit, bytes, used): (&str, Option<u64>, &str)| {
            Some(Self { bytes: bytes?.saturating_sub(kilobytes(&status, used).unwrap_or(0)), limit: limit.into() })
        };
        all.into_iter().filter_map(room).min()
    }
}

/// The memory that this process holds, beside the files that it has mapped. Only Linux says.
pub fn bytes_held() -> Option<u64> {
    number_after(&std::fs::read_to_string("/proc/self/status").ok()?, "RssAnon:").map(|count| 1024 * count)
}

fn number_after(text: &str, label: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}

/// The tightest limit of the process's control group and those above it, with the swap that they allow.
fn group_limit(root: &Path, groups: &str, swap: u64) -> Option<u64> {
    let limit = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let least = |mount: &str, file: &str| {
            let folders = Path::new(group.trim_start_matches('/')).ancestors();
            let read = |folder| std::fs::read_to_string(root.join(mount).join(folder).join(file)).ok();
            folders.filter_map(|folder| read(folder)?.trim().parse::<u64>().ok()).min()
        };
        if controllers.is_empty() {
            let swap = swap.min(least("sys/fs/cgroup", "memory.swap.max").unwrap_or(u64::MAX));
            Some(least("sys/fs/cgroup", "memory.max")?.saturating_add(swap))
        } else if controllers.split(',').any(|controller| controller == "memory") {
            let with_swap = least("sys/fs/cgroup/memory", "memory.memsw.limit_in_bytes").unwrap_or(u64::MAX);
            Some(least("sys/fs/cgroup/memory", "memory.limit_in_bytes")?.saturating_add(swap).min(with_swap))
        } else {
            None
        }
    };
    groups.lines().filter_map(limit).min()
}

#[cfg(test)]
#[test]
fn the_tightest_limit_is_found() {
    let root = tempfile::tempdir().unwrap();
    assert_eq!(Room::under(root.path()), None);
    let after = |files: &[(&str, &str)]| {
        for (path, text) in files {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        Room::under(root.path()).unwrap().bytes >> 10
    };
    let machine = [
        ("proc/meminfo", "MemTotal:  9000 kB\nSwapTotal:  1000 kB\n"),
        ("proc/self/status", "VmSize:\t 500 kB\nRssAnon:\t 100 kB\n"),
        ("proc/self/limits", "Max address space         unlimited            unlimited            bytes\n"),
        ("proc/self/cgroup", "4:cpu,memory:/old\n0::/job/step\n"),
        ("sys/fs/cgroup/job/step/memory.max", "max\n"),
    ];
    assert_eq!(after(&machine), 9900);
    assert_eq!(after(&[("sys/fs/cgroup/job/memory.max", "6144000\n")]), 6900);
    assert_eq!(after(&[("sys/fs/cgroup/job/step/memory.swap.max", "0\n")]), 5900);
    // Inside a container, its own group is mounted as the top one.
    assert_eq!(after(&[("sys/fs/cgroup/memory/memory.limit_in_bytes", "4096000\n")]), 4900);
    assert_eq!(after(&[("sys/fs/cgroup/memory/old/memory.memsw.limit_in_bytes", "4096000\n")]), 3900);
    assert_eq!(after(&[("proc/self/limits", "Max address space         2048000    unlimited    bytes\n")]), 1500);
}
