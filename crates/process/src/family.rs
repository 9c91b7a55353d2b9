//! A program and the processes that it started.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

/// A process group, and the descendants that have left it, as `mpirun`'s ranks and `timeout` do.
pub struct Family {
    head: u32,
    descendants: Vec<u32>,
}

impl Family {
    /// Starts the program as the head of a group of its own.
    pub fn start(command: &mut Command) -> io::Result<(Child, Self)> {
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
        let child = command.spawn()?;
        let head = child.id();
        Ok((child, Self { head, descendants: Vec::new() }))
    }

    /// The descendants are noted now, since they cannot be traced once the program has ended.
    pub fn ask_to_end(&mut self) {
        let (mut members, parents, mut next) = (vec![self.head], parents(), 0);
        while let Some(&member) = members.get(next).filter(|_| next <= parents.len()) {
            members.extend(parents.iter().filter(|(_, parent)| *parent == member).map(|(child, _)| child));
            next += 1;
        }
        self.descendants = members.split_off(1);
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

/// Each process and its parent. Without Linux's `/proc` there are none, and the group alone is ended.
fn parents() -> Vec<(u32, u32)> {
    let pair = |entry: std::fs::DirEntry| {
        let process = entry.file_name().to_str()?.parse().ok()?;
        let status = std::fs::read_to_string(entry.path().join("stat")).ok()?;
        Some((process, status.rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()?))
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(pair).collect()
}
