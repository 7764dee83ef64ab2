//! One data directory and the server that runs on it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::sys::signal::Signal;
use postgres::types::FromSqlOwned;
use postgres::{Client, Config, NoTls};
use tempfile::TempDir;

use crate::process::Postmaster;
use crate::{EXTENSION, Install, Run, Sql, account, describe, wait_for, wait_until};

/// Only names the socket file: no server listens on TCP, and each has a socket directory of its own.
const PORT: u16 = 5432;
const LOG_LINES_ON_FAILURE: usize = 40;

/// A throwaway cluster. Its superuser and its default database are both `postgres`.
pub struct Cluster {
    install: Install,
    dir: TempDir,
    postmaster: Option<Postmaster>,
    small_writes: bool,
    wrapper: Vec<String>,
}

/// Files.
impl Cluster {
    /// A cluster with no data directory yet, for a backup tool to restore into.
    pub fn empty(install: Install) -> Self {
        let dir = TempDir::with_prefix("wal_delta-lab-").expect("a temporary directory");
        account::hand_over(dir.path());
        let small_writes = crate::env_or("LAB_SMALL_WRITES", 0) != 0;
        Self { install, dir, postmaster: None, small_writes, wrapper: Vec::new() }
    }

    /// The installation that runs this cluster.
    pub fn install(&self) -> &Install {
        &self.install
    }

    /// The private directory that holds the socket, the log and the data directory. Tools run in it.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// The data directory.
    pub fn data_dir(&self) -> PathBuf {
        self.dir().join("data")
    }

    /// Makes a directory that the server owns. A relative `path` starts at [`dir`](Self::dir).
    pub fn create_dir(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.dir().join(path);
        let created = fs::DirBuilder::new().recursive(true).mode(0o700).create(&path);
        created.unwrap_or_else(|error| panic!("cannot create {}: {error}", path.display()));
        account::hand_over(&path);
        path
    }

    /// Writes a file that the server owns. A relative `path` starts at [`dir`](Self::dir).
    pub fn write_file(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.dir().join(path);
        fs::write(&path, contents).unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
        account::hand_over(&path);
        path
    }

    /// The first file of a table's or index's main fork. The server must be running.
    pub fn relation_path(&self, relation: &str) -> PathBuf {
        self.data_dir().join(self.value::<String>(&format!("SELECT pg_relation_filepath('{relation}')")))
    }

    /// Appends a setting to `postgresql.conf`, for the next start or [`reload`](Self::reload).
    pub fn set(&self, name: &str, value: &str) {
        let mut file = append_to(&self.data_dir().join("postgresql.conf"));
        writeln!(file, "{name} = '{}'", value.replace('\'', "''")).expect("postgresql.conf is writable");
    }

    /// All that the server has logged, over all its starts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_path()).unwrap_or_default()).into_owned()
    }

    /// Waits until the log contains `text`.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("\"{text}\" in the log"), || self.log().contains(text));
    }

    /// Prints the end of the log to standard error.
    pub fn print_log_tail(&self) {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        let tail = &lines[lines.len().saturating_sub(LOG_LINES_ON_FAILURE)..];
        eprintln!("---- end of {} ----\n{}", self.log_path().display(), tail.join("\n"));
    }

    fn log_path(&self) -> PathBuf {
        self.dir().join("server.log")
    }
}

/// Starting and stopping.
impl Cluster {
    /// Starts the server and waits until it takes connections: read-only ones, if it is a standby.
    #[track_caller]
    pub fn start(&mut self) {
        if let Err(log) = self.try_start() {
            panic!("the server did not start:\n{log}");
        }
    }

    /// Like [`start`](Self::start), but if the server exits instead, returns what this attempt logged.
    pub fn try_start(&mut self) -> Result<(), String> {
        let logged_before = self.log().len();
        self.launch();
        wait_for("the server to start", || match self.is_running() {
            true => self.config().connect(NoTls).ok().map(|_| Ok(())),
            false => Some(Err(self.log().split_off(logged_before))),
        })
    }

    /// Starts the server without waiting for it, so that a test can act during recovery.
    pub fn launch(&mut self) {
        assert!(!self.is_running(), "the server is already running");
        let log = append_to(&self.log_path());
        let mut postgres = self.tool("postgres");
        if let Some((program, arguments)) = self.wrapper.split_first() {
            postgres = self.command(program);
            postgres.args(arguments).arg(self.install.bindir.join("postgres"));
        }
        // On the command line, these outrank whatever a backup of another cluster brought along.
        postgres.args(["-c", "listen_addresses=", "-p", &PORT.to_string(), "-k"]).arg(self.dir());
        postgres.stdin(Stdio::null()).stdout(log.try_clone().expect("a second handle")).stderr(log);
        if self.small_writes {
            let library = self.install.pkglibdir.join("wal_delta_writes.so");
            // The loader would only warn, and run the server without it.
            assert!(library.exists(), "{} is not installed", library.display());
            postgres.env("LD_PRELOAD", library);
        }
        self.postmaster = Some(Postmaster::spawn(&mut postgres));
    }

    /// Chooses whether the server preloads `wal_delta_writes.so` from its next start on.
    pub fn set_small_writes(&mut self, on: bool) {
        self.small_writes = on;
    }

    /// Runs the server under this command from its next start on. The command must keep its process ID.
    pub fn set_wrapper(&mut self, command: &[&str]) {
        self.wrapper = command.iter().map(|&word| word.to_owned()).collect();
    }

    /// Whether the postmaster is alive.
    pub fn is_running(&mut self) -> bool {
        self.postmaster.as_mut().is_some_and(|postmaster| !postmaster.has_exited())
    }

    /// The postmaster's process ID.
    pub fn pid(&self) -> i32 {
        self.postmaster.as_ref().expect("the server was started").pid()
    }

    /// Shuts down cleanly, in fast mode.
    #[track_caller]
    pub fn stop(&mut self) {
        let clean = self.postmaster.take().expect("the server was started").shut_down(Signal::SIGINT);
        assert!(clean, "the server did not shut down cleanly");
    }

    /// Stops cleanly and starts again.
    #[track_caller]
    pub fn restart(&mut self) {
        self.stop();
        self.start();
    }

    /// Crashes the server: `kill -9` of all its processes at once. They are gone when this returns.
    #[track_caller]
    pub fn kill(&mut self) {
        assert!(self.is_running(), "the server had already exited");
        self.postmaster.take().expect("the server is running").kill_tree();
    }

    /// Lets slots use a third party's output plugin, which recent minor releases must be told of.
    pub fn allow_output_plugin(&self, name: &str) {
        if self.value("SELECT current_setting('output_plugin_libraries', true) IS NOT NULL") {
            self.set("output_plugin_libraries", &format!("pgoutput, test_decoding, {name}"));
            self.reload();
        }
    }

    /// Rereads the configuration, and waits until new connections have it.
    pub fn reload(&self) {
        let loaded_at = || self.value::<String>("SELECT pg_conf_load_time()::text");
        let before = loaded_at();
        self.run("SELECT pg_reload_conf()");
        wait_until("the configuration to be reloaded", || loaded_at() != before);
    }
}

/// Clients and tools.
impl Cluster {
    /// How to connect as the superuser to the database `postgres`. Other threads can take this along.
    pub fn config(&self) -> Config {
        let mut config = Config::new();
        config.host_path(self.dir()).port(PORT).user("postgres").dbname("postgres");
        config
    }

    /// The same as a libpq connection string.
    pub fn conninfo(&self) -> String {
        format!("host={} port={PORT} user=postgres dbname=postgres", self.dir().display())
    }

    /// A new connection to the database `postgres`. [`Sql`] has short forms of queries for it.
    #[track_caller]
    pub fn connect(&self) -> Client {
        self.connect_to("postgres")
    }

    /// A new connection to another database.
    #[track_caller]
    pub fn connect_to(&self, database: &str) -> Client {
        match self.config().dbname(database).connect(NoTls) {
            Ok(client) => client,
            Err(error) => panic!("cannot connect to {database}: {}", describe(&error)),
        }
    }

    /// [`Sql::run`] on a new connection.
    #[track_caller]
    pub fn run(&self, sql: &str) {
        self.connect().run(sql);
    }

    /// [`Sql::value`] on a new connection.
    #[track_caller]
    pub fn value<T: FromSqlOwned>(&self, sql: &str) -> T {
        self.connect().value(sql)
    }

    /// Waits until a query returns true.
    #[track_caller]
    pub fn wait_for_query(&self, sql: &str) {
        let mut client = self.connect();
        wait_until(sql, || client.column::<Option<bool>>(sql) == [Some(true)]);
    }

    /// Runs a script in `psql -At`, stopping at the first error, and returns what it printed.
    #[track_caller]
    pub fn psql(&self, script: &str) -> String {
        let path = self.write_file(format!("script-{:x}.sql", fastrand::u64(..)), script);
        self.tool("psql").args(["-XAtq", "--set=ON_ERROR_STOP=1", "--file"]).arg(path).run()
    }

    /// A [`command`](Self::command) for one of the installation's programs, such as `pgbench`.
    pub fn tool(&self, name: &str) -> Command {
        self.command(self.install.bindir.join(name))
    }

    /// A command that runs as the server's user, in [`dir`](Self::dir), with `PGHOST`, `PGDATA` and the
    /// like naming this cluster and no other. [`Run`] runs it.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        self.aim(&mut command);
        // With RUST_BACKTRACE, pgrx would put a backtrace in every error's DETAIL.
        command.env_remove("RUST_BACKTRACE").env("LC_ALL", "C").env("HOME", self.dir());
        account::assume(command.current_dir(self.dir()));
        command
    }

    /// Replaces the `PG*` variables that `command` would inherit with those that name this cluster.
    pub fn aim(&self, command: &mut Command) {
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"PG")) {
            command.env_remove(name);
        }
        command.env("PGHOST", self.dir()).env("PGPORT", PORT.to_string()).env("PGDATA", self.data_dir());
        command.env("PGUSER", "postgres").env("PGDATABASE", "postgres");
    }

    /// Asserts that `wal_delta_verify` finds no fault in any wal_delta table of the database `postgres`.
    #[track_caller]
    pub fn verify_tables(&self) {
        let mut client = self.connect();
        let tables: Vec<String> = client.column(&format!(
            "SELECT c.oid::regclass::text FROM pg_class c JOIN pg_am a ON a.oid = c.relam
             WHERE a.amname = '{EXTENSION}' AND c.relkind IN ('r', 'm', 't')
               AND (c.relpersistence = 'p' OR c.relpersistence = 'u' AND NOT pg_is_in_recovery())"
        ));
        for table in tables {
            let faults = client.lines(&format!("SELECT * FROM wal_delta_verify('{table}')"));
            assert!(faults.is_empty(), "wal_delta_verify found faults in {table}: {faults:#?}");
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.print_log_tail();
            self.dir.disable_cleanup(std::env::var_os("LAB_KEEP").is_some());
        }
        if let Some(mut postmaster) = self.postmaster.take() {
            // An immediate shutdown, unlike a kill, gives the shared memory back.
            postmaster.shut_down(Signal::SIGQUIT);
        }
    }
}

fn append_to(path: &Path) -> File {
    let file = File::options().create(true).append(true).open(path);
    file.unwrap_or_else(|error| panic!("cannot open {}: {error}", path.display()))
}
