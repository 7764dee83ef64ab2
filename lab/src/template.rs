//! Running `initdb` once for many clusters, since it takes longer than most tests.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use crate::Cluster;

/// Paths in a data directory, parents first, each with its contents unless it is a directory. It is kept
/// in memory, so that nothing is left to remove when the process ends.
type Template = Vec<(PathBuf, Option<Vec<u8>>)>;
/// An installation's programs, and whether data checksums are on.
type Key = (PathBuf, bool);

static TEMPLATES: Mutex<BTreeMap<Key, Arc<OnceLock<Template>>>> = Mutex::new(BTreeMap::new());

/// Gives `cluster` the data directory that `initdb` made for the first cluster of its kind.
pub(crate) fn fill(cluster: &Cluster, checksums: bool, initdb: impl FnOnce()) {
    let key = (cluster.install().bindir.clone(), checksums);
    let cell = Arc::clone(TEMPLATES.lock().expect("no holder panics").entry(key).or_default());
    let template = cell.get_or_init(|| {
        initdb();
        let mut template = Template::new();
        read(cluster.dir(), "data".into(), &mut template);
        template
    });
    if !cluster.data_dir().exists() {
        for (path, contents) in template {
            match contents {
                Some(bytes) => cluster.write_file(path, bytes),
                None => cluster.create_dir(path),
            };
        }
    }
}

fn read(root: &Path, path: PathBuf, template: &mut Template) {
    let source = root.join(&path);
    if source.is_file() {
        return template.push((path, Some(fs::read(source).expect("initdb's files are readable"))));
    }
    template.push((path.clone(), None));
    for entry in fs::read_dir(source).expect("initdb's directories are readable") {
        read(root, path.join(entry.expect("a directory entry").file_name()), template);
    }
}
