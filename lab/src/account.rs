//! The operating-system user that servers run as: ours, unless we are root, whom PostgreSQL refuses.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use nix::unistd::{User, geteuid};

static STAND_IN: LazyLock<Option<User>> = LazyLock::new(|| {
    geteuid().is_root().then(|| {
        ["postgres", "nobody"]
            .into_iter()
            .find_map(|name| User::from_name(name).ok().flatten())
            .expect("root needs a user named postgres or nobody to run servers as")
    })
});

/// Makes `command` run as the servers' user.
pub(crate) fn assume(command: &mut Command) {
    if let Some(user) = &*STAND_IN {
        command.uid(user.uid.as_raw()).gid(user.gid.as_raw()).env("USER", &user.name);
    }
}

/// Gives one file or directory to the servers' user.
pub(crate) fn hand_over(path: &Path) {
    if let Some(user) = &*STAND_IN {
        std::os::unix::fs::chown(path, Some(user.uid.as_raw()), Some(user.gid.as_raw()))
            .unwrap_or_else(|error| panic!("cannot give {} to {}: {error}", path.display(), user.name));
    }
}
