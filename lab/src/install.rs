//! A PostgreSQL installation.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Run;

/// The directories and version that one `pg_config` reports.
#[derive(Clone, Debug)]
pub struct Install {
    /// The major version, such as 15.
    pub major: u32,
    /// Where `postgres`, `psql` and the other tools are.
    pub bindir: PathBuf,
    /// Where loadable libraries are.
    pub pkglibdir: PathBuf,
}

impl Install {
    /// The installation that `PG_CONFIG` names, or else that of the `pg_config` on the path.
    pub fn from_env() -> Self {
        Self::new(crate::env_or("PG_CONFIG", PathBuf::from("pg_config")))
    }

    /// The installations of older majors that `LAB_OLD_PG_CONFIG` lists, in its order.
    pub fn older() -> Vec<Self> {
        let list = crate::env_or("LAB_OLD_PG_CONFIG", String::new());
        list.split(':').filter(|pg_config| !pg_config.is_empty()).map(Self::new).collect()
    }

    /// The installation that this `pg_config` belongs to.
    pub fn new(pg_config: impl AsRef<Path>) -> Self {
        let report = Command::new(pg_config.as_ref()).args(["--version", "--bindir", "--pkglibdir"]).run();
        let [version, bindir, pkglibdir] = report.lines().collect::<Vec<_>>()[..] else {
            panic!("unexpected output from pg_config: {report}");
        };
        let major = version
            .split(|c: char| !c.is_ascii_digit())
            .find_map(|digits| digits.parse().ok())
            .unwrap_or_else(|| panic!("no version number in \"{version}\""));
        Self { major, bindir: bindir.into(), pkglibdir: pkglibdir.into() }
    }
}
