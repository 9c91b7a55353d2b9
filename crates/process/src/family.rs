//! A program and the processes that it started.

use std::process::Command;

/// A process group, and the descendants that have left it, as `mpirun`'s ranks and `timeout` do.
pub struct Family {
    head: u32,
    #[cfg_attr(not(unix), allow(dead_code, reason = "`taskkill` finds them itself"))]
    descendants: Vec<u32>,
}

impl Family {
    /// That of a running program.
    pub fn of(head: u32) -> Self {
        let (mut members, parents, mut next) = (vec![head], parents(), 0);
        while let Some(&member) = members.get(next).filter(|_| next <= parents.len()) {
            members.extend(parents.iter().filter(|(_, parent)| *parent == member).map(|(child, _)| child));
            next += 1;
        }
        Self { head, descendants: members.split_off(1) }
    }

    /// What remains of the group of a program that has ended.
    pub fn left_by(head: u32) -> Self {
        Self { head, descendants: Vec::new() }
    }
}

/// Each process and its parent. Without Linux's `/proc` there are none, and the group alone is ended.
fn parents() -> Vec<(u32, u32)> {
    let pair = |entry: std::fs::DirEntry| {
        let process = entry.file_name().to_str()?.parse().ok()?;
        let status = std::fs::read_to_string(entry.path().join("stat")).ok()?;
        Some((process, status.rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()?))
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(pair).collect()
}

/// Makes the program the head of a group of its own.
#[cfg(unix)]
pub fn found(command: &mut Command) {
    use std::os::unix::process::CommandExt;
    command.process_group(0);
    // Outside our group it would not hear the terminal hang up, and nothing would end it if we were killed.
    #[cfg(target_os = "linux")]
    // SAFETY: between fork and exec this makes one system call, which neither allocates nor locks.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            Ok(())
        });
    }
}

#[cfg(unix)]
impl Family {
    pub fn ask_to_end(&self) {
        self.signal(libc::SIGTERM);
    }

    pub fn end(&self) {
        self.signal(libc::SIGKILL);
    }

    fn signal(&self, signal: libc::c_int) {
        let group = -(self.head as libc::pid_t);
        for target in self.descendants.iter().map(|&process| process as libc::pid_t).chain([group]) {
            // SAFETY: `kill` touches no memory of ours. It fails harmlessly for a process that has gone.
            unsafe { libc::kill(target, signal) };
        }
    }
}

#[cfg(not(unix))]
pub fn found(_: &mut Command) {}

#[cfg(not(unix))]
impl Family {
    pub fn ask_to_end(&self) {
        let _ = Command::new("taskkill").args(["/T", "/F", "/PID", &self.head.to_string()]).output();
    }

    /// The number of a program that has ended may already be another's.
    pub fn end(&self) {}
}
