//! A cluster that is set up for measuring.

use std::ops::{Deref, DerefMut};

use lab::{Builder, Cluster, Sql};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::case::{Bench, Variant};
use crate::meter::Device;

/// Nothing happens in the background unless a section asks for it, and one backend does all of a query.
const SETTINGS: &[(&str, &str)] = &[
    ("shared_buffers", "1GB"),
    ("max_wal_size", "40GB"),
    ("min_wal_size", "1GB"),
    ("checkpoint_timeout", "1d"),
    ("autovacuum", "off"),
    ("fsync", "off"),
    ("jit", "off"),
    ("max_parallel_workers_per_gather", "0"),
    ("max_parallel_maintenance_workers", "0"),
    ("search_path", "work, public"),
    ("log_checkpoints", "on"),
    ("log_line_prefix", "%n "),
];

pub fn builder() -> Builder {
    SETTINGS
        .iter()
        .fold(Cluster::builder().stock_settings(), |builder, (name, value)| builder.set(name, value))
}

/// Tuned heap's compression methods. A server built without zstd or lz4 has only pglz.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Compression {
    pub wal: String,
    pub toast: String,
}

impl Compression {
    fn best_of(cluster: &Cluster) -> Self {
        let best = |setting: &str, method: &str| {
            let offered =
                format!("SELECT '{method}' = ANY (enumvals) FROM pg_settings WHERE name = '{setting}'");
            if cluster.value(&offered) {
                return method.to_owned();
            }
            println!("This server has no {method}, so tuned heap's {setting} is pglz.");
            "pglz".to_owned()
        };
        Self { wal: best("wal_compression", "zstd"), toast: best("default_toast_compression", "lz4") }
    }
}

pub struct Server {
    cluster: Cluster,
    compression: Compression,
    /// After the cluster, so that it is removed once the server has stopped.
    _wal_dir: Option<TempDir>,
}

impl Server {
    pub fn start(bench: &Bench, mut builder: Builder) -> Self {
        let wal_dir = bench.options.wal_dir.as_ref().map(|parent| {
            let parent = std::path::absolute(parent).expect("--wal-dir is not empty");
            TempDir::with_prefix_in("wal-", parent).expect("--wal-dir names a writable directory")
        });
        if let Some(directory) = &wal_dir {
            // Any cluster can give a directory to the servers' user.
            let path = Cluster::empty(lab::Install::from_env()).create_dir(directory.path());
            builder = builder.initdb_arg(&format!("--waldir={}", path.display()));
        }
        let cluster = builder.start();
        cluster.run(&format!("SET search_path = public; {}", crate::workload::helper_functions()));
        let compression = bench.compression.get_or_init(|| Compression::best_of(&cluster)).clone();
        Self { cluster, compression, _wal_dir: wal_dir }
    }

    /// Drops the last trial's tables, takes on the variant's settings, and checkpoints.
    pub fn reset(&self, variant: Variant) {
        let tuned = variant == Variant::TunedHeap;
        let compressed = tuned || variant == Variant::CompressedWalDelta;
        self.set("full_page_writes", if variant == Variant::HeapWithoutImages { "off" } else { "on" });
        self.set("wal_compression", if compressed { &self.compression.wal } else { "off" });
        self.set("default_toast_compression", if tuned { &self.compression.toast } else { "pglz" });
        self.set("default_table_access_method", &variant.access_method());
        self.reload();
        self.run("DROP SCHEMA IF EXISTS work CASCADE; CREATE SCHEMA work");
        self.run("CHECKPOINT");
    }

    pub fn wal_position(&self) -> u64 {
        self.insert_lsn().into()
    }

    /// The device that holds a directory of the cluster, such as `pg_wal`.
    pub fn device_of(&self, directory: &str) -> Device {
        Device::holding(&self.data_dir().join(directory))
    }

    /// Waits until the other sessions have ended, and so have reported their statistics.
    pub fn wait_for_idle(&self) {
        self.wait_for_query(
            "SELECT count(*) = 1 FROM pg_stat_activity WHERE backend_type = 'client backend'",
        );
    }

    /// Checkpoints, and returns how many bytes the server has read from and written to data files so far.
    pub fn checkpoint_and_count(&self) -> DataBytes {
        self.wait_for_idle();
        let mut client = self.connect();
        // The checkpointer reports on one checkpoint before it begins the next.
        client.run("CHECKPOINT; CHECKPOINT");
        let written = match self.install().major {
            15 => {
                "SELECT 8192 * (buffers_checkpoint + buffers_clean + buffers_backend) FROM pg_stat_bgwriter"
            }
            16 | 17 => "SELECT 8192 * (sum(writes) + sum(extends)) FROM pg_stat_io",
            _ => "SELECT sum(write_bytes) + sum(extend_bytes) FROM pg_stat_io WHERE object = 'relation'",
        };
        DataBytes {
            read: client.value("SELECT 8192 * sum(blks_read)::float8 FROM pg_stat_database"),
            written: client.value(&format!("SELECT ({written})::float8")),
        }
    }

    /// When each checkpoint began, in seconds since 1970.
    pub fn checkpoint_starts(&self) -> Vec<f64> {
        let start = |line: &str| line.split_once(" LOG:  checkpoint starting")?.0.parse().ok();
        self.log().lines().filter_map(start).collect()
    }
}

pub struct DataBytes {
    read: f64,
    written: f64,
}

impl DataBytes {
    pub fn per_operation_since(&self, before: &Self, operations: f64) -> [(&'static str, f64); 2] {
        [
            ("data files read, B/op", (self.read - before.read) / operations),
            ("data files written, B/op", (self.written - before.written) / operations),
        ]
    }
}

impl Deref for Server {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl DerefMut for Server {
    fn deref_mut(&mut self) -> &mut Cluster {
        &mut self.cluster
    }
}
