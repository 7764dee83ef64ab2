//! A postmaster and its children, as processes.

use std::fs;
use std::process::{Child, Command};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::wait_until;

/// A postmaster that is a child of this process, so that an interrupt from the terminal stops it too.
pub(crate) struct Postmaster(Child);

impl Postmaster {
    pub(crate) fn spawn(command: &mut Command) -> Self {
        Self(command.spawn().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")))
    }

    pub(crate) fn pid(&self) -> i32 {
        self.0.id().try_into().expect("process IDs fit in pid_t")
    }

    pub(crate) fn has_exited(&mut self) -> bool {
        !matches!(self.0.try_wait(), Ok(None))
    }

    /// Does nothing once the postmaster has been reaped, since its ID may then be another process's.
    pub(crate) fn signal(&mut self, signal: Signal) {
        if !self.has_exited() {
            send(self.pid(), signal);
        }
    }

    /// Sends one of the shutdown signals, waits, and tells whether the postmaster exited without error.
    pub(crate) fn shut_down(&mut self, signal: Signal) -> bool {
        self.signal(signal);
        wait_until("the server to stop", || self.has_exited());
        self.0.wait().is_ok_and(|status| status.success())
    }

    /// Kills every process of the server. Each child leads its own session, so no group signal would do.
    pub(crate) fn kill_tree(&mut self) {
        if self.has_exited() {
            return;
        }
        // A stopped postmaster neither forks nor reaps, so the list stays complete and its IDs stay ours.
        self.signal(Signal::SIGSTOP);
        let pid = self.pid();
        wait_until("the postmaster to pause", || is_still(pid));
        let children = children_of(pid);
        // Stop all before killing any, so that none gets to react to another's death.
        children.iter().for_each(|&child| send(child, Signal::SIGSTOP));
        // Unlike a stop, a kill can cut a write short, and tests choose for themselves which pages to tear.
        wait_until("the server's processes to pause", || children.iter().all(|&child| is_still(child)));
        children.iter().for_each(|&child| send(child, Signal::SIGKILL));
        wait_until("the server's processes to die", || {
            children.iter().all(|&child| status(child).is_none_or(|it| it.state == 'Z'))
        });
        self.shut_down(Signal::SIGKILL);
    }
}

fn send(pid: i32, signal: Signal) {
    match kill(Pid::from_raw(pid), signal) {
        Ok(()) | Err(nix::Error::ESRCH) => {}
        Err(error) => panic!("cannot send {signal} to process {pid}: {error}"),
    }
}

struct Status {
    state: char,
    parent: i32,
}

fn status(pid: i32) -> Option<Status> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let (_name, rest) = stat.rsplit_once(") ")?;
    let mut fields = rest.split(' ');
    Some(Status { state: fields.next()?.chars().next()?, parent: fields.next()?.parse().ok()? })
}

fn is_still(pid: i32) -> bool {
    status(pid).is_none_or(|it| matches!(it.state, 'T' | 'Z'))
}

fn children_of(parent: i32) -> Vec<i32> {
    fs::read_dir("/proc")
        .expect("/proc is readable")
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .filter(|&pid| status(pid).is_some_and(|it| it.parent == parent))
        .collect()
}
