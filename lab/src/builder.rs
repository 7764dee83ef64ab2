//! Making a new cluster.

use crate::{Cluster, EXTENSION, Install, Run, template};

/// Small and quick, since several clusters run at once. Killing processes loses no write that the kernel
/// has taken, so `fsync` would only cost time.
const TEST_SETTINGS: &[(&str, &str)] = &[
    ("fsync", "off"),
    ("shared_buffers", "16MB"),
    ("max_connections", "30"),
    ("max_wal_size", "1GB"),
    ("wal_retrieve_retry_interval", "50ms"),
    ("restart_after_crash", "off"),
    ("jit", "off"),
    // Vacuum and pruning pass over a page that is pinned, as one is while the background writer has it.
    ("bgwriter_lru_maxpages", "0"),
];

/// The choices for a new cluster; see [`Cluster::builder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    install: Install,
    checksums: bool,
    extension: bool,
    test_settings: bool,
    initdb_args: Vec<String>,
    settings: Vec<(String, String)>,
}

impl Cluster {
    /// Describes a new cluster. By default it runs the installation that `PG_CONFIG` names, has no
    /// checksums, preloads the extension, and has small settings with `fsync` and `restart_after_crash` off.
    /// New tables are still heap unless they ask for [`access_method`](crate::access_method).
    pub fn builder() -> Builder {
        Builder {
            install: Install::from_env(),
            checksums: false,
            extension: crate::access_method() == EXTENSION,
            test_settings: true,
            initdb_args: Vec::new(),
            settings: Vec::new(),
        }
    }
}

impl Builder {
    /// Runs another installation than the one that `PG_CONFIG` names.
    pub fn install(mut self, install: Install) -> Self {
        self.install = install;
        self
    }

    /// Turns data checksums on or off, whatever the major's default is.
    pub fn checksums(mut self, on: bool) -> Self {
        self.checksums = on;
        self
    }

    /// Neither preloads nor creates the extension.
    pub fn without_extension(mut self) -> Self {
        self.extension = false;
        self
    }

    /// Keeps the settings that `initdb` chose, `fsync` among them, as a measurement needs.
    pub fn stock_settings(mut self) -> Self {
        self.test_settings = false;
        self
    }

    /// Passes one more argument to `initdb`, such as `--wal-segsize=1`.
    pub fn initdb_arg(mut self, arg: &str) -> Self {
        self.initdb_args.push(arg.to_owned());
        self
    }

    /// Adds a setting to `postgresql.conf`. The value needs no quotes.
    pub fn set(mut self, name: &str, value: &str) -> Self {
        self.settings.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Makes the data directory and writes the settings. The server is not started and the extension not
    /// created. Clusters with no [`initdb_arg`](Self::initdb_arg) may share their system identifier.
    pub fn init(&self) -> Cluster {
        let cluster = Cluster::empty(self.install.clone());
        let mut initdb = cluster.tool("initdb");
        initdb.args(["--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--locale=C"]);
        if self.checksums {
            initdb.arg("--data-checksums");
        } else if self.install.major >= 18 {
            initdb.arg("--no-data-checksums");
        }
        if self.initdb_args.is_empty() {
            template::fill(&cluster, self.checksums, || drop(initdb.run()));
        } else {
            initdb.args(&self.initdb_args).run();
        }

        if self.test_settings {
            TEST_SETTINGS.iter().for_each(|(name, value)| cluster.set(name, value));
        }
        if self.extension {
            cluster.set("shared_preload_libraries", EXTENSION);
        }
        self.settings.iter().for_each(|(name, value)| cluster.set(name, value));
        cluster
    }

    /// Makes the cluster, starts it, and creates the extension in the database `postgres`.
    pub fn start(&self) -> Cluster {
        let mut cluster = self.init();
        cluster.start();
        if self.extension {
            cluster.run(&format!("CREATE EXTENSION {EXTENSION}"));
        }
        cluster
    }
}
