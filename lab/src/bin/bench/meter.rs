//! What the kernel knows about a server's work, and control of the kernel's cache.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use lab::postgres::Client;
use lab::{Cluster, Sql};
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::sys::stat::{major, minor};
use perf_event::events::Hardware;
use procfs::process::Process;

use crate::case::Sample;

pub const TIME: &str = "time, ms";
pub const INSTRUCTIONS: &str = "backend instructions/op";
pub const CPU: &str = "backend CPU, ns/op";
pub const WAL: &str = "WAL, B/op";

/// Runs `work` in a session, and returns its time, the backend's instructions or else its CPU time, and the
/// WAL for each of `operations`.
pub fn measure(client: &mut Client, operations: u64, work: impl FnOnce(&mut Client)) -> Sample {
    let wal_position = "SELECT (pg_current_wal_insert_lsn() - '0/0')::float8";
    let wal_before: f64 = client.value(wal_position);
    let backend = backend_of(client);
    // Virtual machines often have no counters, and perf_event_paranoid may withhold them.
    let mut counter =
        perf_event::Builder::new().observe_pid(backend.pid).kind(Hardware::INSTRUCTIONS).build();
    let counting = counter.as_mut().ok().and_then(|counter| counter.enable().ok().map(|()| counter));

    let (cpu_before, started) = (nanoseconds_run(&backend), Instant::now());
    work(client);
    let time = milliseconds(started);
    let effort = match counting.and_then(|counter| counter.read().ok()) {
        Some(instructions) => (INSTRUCTIONS, instructions as f64 / operations as f64),
        None => (CPU, (nanoseconds_run(&backend) - cpu_before) / operations as f64),
    };
    vec![(TIME, time), effort, (WAL, (client.value::<f64>(wal_position) - wal_before) / operations as f64)]
}

/// Runs `work` in a session, and returns the backend's CPU time in nanoseconds.
pub fn cpu_time(client: &mut Client, work: impl FnOnce(&mut Client)) -> f64 {
    let backend = backend_of(client);
    let before = nanoseconds_run(&backend);
    work(client);
    nanoseconds_run(&backend) - before
}

fn nanoseconds_run(backend: &Process) -> f64 {
    backend.schedstat().expect("the backend's CPU time").sum_exec_runtime as f64
}

pub fn milliseconds(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1000.0
}

fn backend_of(client: &mut Client) -> Process {
    Process::new(client.value("SELECT pg_backend_pid()")).expect("the backend is a local process")
}

/// Runs `sql`, and returns the most private memory that the backend was seen to hold, in kB.
pub fn peak_memory(client: &mut Client, sql: &str) -> f64 {
    let backend = backend_of(client);
    let mut peak = 0;
    let look = || peak = peak.max(backend.status().ok().and_then(|it| it.rssanon).expect("RssAnon"));
    repeat_during(Duration::from_millis(5), look, || client.run(sql));
    peak as f64
}

/// Runs `work`, while another thread runs `chore` at once and then after every `pause`.
pub fn repeat_during<T>(pause: Duration, mut chore: impl FnMut() + Send, work: impl FnOnce() -> T) -> T {
    std::thread::scope(|scope| {
        let (_working, done) = mpsc::channel::<()>();
        scope.spawn(move || {
            chore();
            while done.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                chore();
            }
        });
        work()
    })
}

/// The totals of a server's processes, living and ended.
#[derive(Default)]
pub struct Usage {
    /// What they passed to `write` and its kin. Sockets are not included.
    pub handed_to_kernel: f64,
    /// What they made the kernel fetch from a device.
    pub read_from_device: f64,
    pub cpu_seconds: f64,
}

impl Usage {
    pub fn of(cluster: &Cluster) -> Self {
        // A child's counts move to the postmaster when it ends, so start again if one does.
        lab::wait_for("the server's counters", || {
            let postmaster = Process::new(cluster.pid()).ok()?;
            let children = || postmaster.task_main_thread().ok()?.children().ok();
            let listed = children()?;
            let mut usage = Self::default();
            for pid in listed.iter().map(|pid| pid.cast_signed()).chain([postmaster.pid]) {
                usage.add(&Process::new(pid).ok()?)?;
            }
            (children()? == listed).then_some(usage)
        })
    }

    fn add(&mut self, process: &Process) -> Option<()> {
        let (io, stat) = (process.io().ok()?, process.stat().ok()?);
        self.handed_to_kernel += io.wchar as f64;
        self.read_from_device += io.read_bytes as f64;
        let ticks = (stat.utime + stat.stime) as f64 + (stat.cutime + stat.cstime) as f64;
        self.cpu_seconds += ticks / procfs::ticks_per_second() as f64;
        Some(())
    }
}

/// A block device. Its counters include whatever else uses it.
pub struct Device(u64);

impl Device {
    pub fn holding(path: &Path) -> Self {
        Self(fs::metadata(path).expect("the directory exists").dev())
    }

    /// Bytes read and written since boot. Overlay and network file systems have no such counters.
    pub fn traffic(&self) -> Option<(f64, f64)> {
        const SECTOR: f64 = 512.0;
        let number = (major(self.0) as i32, minor(self.0) as i32);
        let disk = procfs::diskstats().ok()?.into_iter().find(|disk| (disk.major, disk.minor) == number)?;
        Some((disk.sectors_read as f64 * SECTOR, disk.sectors_written as f64 * SECTOR))
    }
}

/// Writes a directory's dirty files to the device.
pub fn flush(directory: &Path) {
    for_each_file(directory, &|file| file.sync_data().expect("fdatasync"));
}

/// Drops a directory's clean pages from the kernel's cache, and starts writing its dirty ones.
pub fn evict(directory: &Path) {
    for_each_file(directory, &drop_from_cache);
}

/// Reads files into the kernel's cache anew, in turns. Of files written one after another, the later ones are
/// cached in a way that makes each read some percent dearer.
pub fn cache_alike(paths: &[PathBuf]) {
    let files: Vec<File> = paths.iter().map(|path| File::open(path).expect("the file is readable")).collect();
    for file in &files {
        file.sync_data().expect("fdatasync");
        drop_from_cache(file);
    }
    let mut piece = vec![0; 1 << 20];
    while files.iter().map(|mut file| file.read(&mut piece).expect("read")).sum::<usize>() > 0 {}
}

fn drop_from_cache(file: &File) {
    posix_fadvise(file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED).expect("posix_fadvise");
}

/// Passes over files that a running server has removed meanwhile.
fn for_each_file(directory: &Path, action: &impl Fn(&File)) {
    for path in fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if path.is_dir() {
            for_each_file(&path, action);
        } else if let Ok(file) = File::open(&path) {
            action(&file);
        }
    }
}
