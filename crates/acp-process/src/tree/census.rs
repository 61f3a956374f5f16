//! What Linux's `/proc` adds to the picture that signals give of a tree.

use std::collections::HashMap;
use std::fs;

use rustix::process::{Pid, getpid};

struct Entry {
    parent: Option<Pid>,
    group: Pid,
    dead: bool,
}

/// The machine's process groups at one moment. Without `/proc` it is empty.
#[derive(Default)]
pub(super) struct Census(HashMap<Pid, Group>);

#[derive(Default)]
struct Group {
    /// The other groups in which children of its members are.
    offshoots: Vec<Pid>,
    has_living: bool,
}

impl Census {
    pub(super) fn take() -> Self {
        let processes = processes().unwrap_or_default();
        // Not `getpgrp`: it gives 0, which is no `Pid`, if the leader is outside our PID namespace.
        let own_group = processes.get(&getpid()).map(|own| own.group);
        let mut groups = HashMap::<Pid, Group>::new();
        for process in processes.values() {
            groups.entry(process.group).or_default().has_living |= !process.dead;
            if let Some(parent) = process.parent.and_then(|parent| processes.get(&parent))
                && parent.group != process.group
                && Some(process.group) != own_group
            {
                let origin = groups.entry(parent.group).or_default();
                origin.offshoots.push(process.group);
            }
        }
        Self(groups)
    }

    /// Adds the groups that descendants have made (as `timeout` and `setsid` do), and removes
    /// those with only zombies left (a container may have nobody to reap them).
    pub(super) fn correct(&self, groups: &mut Vec<Pid>) {
        let mut next = 0;
        while let Some(id) = groups.get(next) {
            for offshoot in self
                .0
                .get(id)
                .into_iter()
                .flat_map(|group| &group.offshoots)
            {
                if !groups.contains(offshoot) {
                    groups.push(*offshoot);
                }
            }
            next += 1;
        }
        // A group that shows no member at all may have forked while the table was read.
        groups.retain(|id| self.0.get(id).is_none_or(|group| group.has_living));
    }
}

fn processes() -> Option<HashMap<Pid, Entry>> {
    // The ids in the `/proc` of another namespace name other processes.
    let own_id = fs::read_link("/proc/self").ok()?;
    if !cfg!(target_os = "linux") || own_id.to_str()?.parse() != Ok(std::process::id()) {
        return None;
    }
    let entries = fs::read_dir("/proc").ok()?.filter_map(|folder| {
        let folder = folder.ok()?;
        let id = parse_pid(folder.file_name().to_str()?)?;
        Some((id, parse_stat(&fs::read(folder.path().join("stat")).ok()?)?))
    });
    Some(entries.collect())
}

/// Reads fields 3, 4, 5 and 20 of `proc_pid_stat(5)`. The name before them can hold any byte.
fn parse_stat(stat: &[u8]) -> Option<Entry> {
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    let mut fields = str::from_utf8(after_name).ok()?.split_ascii_whitespace();
    let (state, parent, group) = (fields.next()?, fields.next()?, fields.next()?);
    let threads = fields.nth(14)?;
    Some(Entry {
        parent: parse_pid(parent),
        group: parse_pid(group)?,
        // A process whose main thread has ended shows as a zombie while its other threads run.
        dead: state == "Z" && threads == "1",
    })
}

/// Process 1 is nobody's descendant, and a signal to its group would reach every process.
fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok().filter(|&id| id > 1)?)
}
