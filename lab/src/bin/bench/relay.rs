//! A slow link between two Unix sockets.

use std::fs::{self, Permissions};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

/// How much lost time a sender may make up. Sleeps overshoot, and the link would be slower than asked.
const CATCH_UP: Duration = Duration::from_millis(2);
const PACKET: usize = 4096;

/// Passes connections on until it is dropped.
pub struct Relay {
    socket: PathBuf,
    closing: Arc<AtomicBool>,
}

impl Relay {
    /// Listens at `socket`, which must be in a private directory. The rate holds for each direction.
    pub fn start(socket: &Path, server: PathBuf, bits_per_second: f64) -> io::Result<Self> {
        let listener = UnixListener::bind(socket)?;
        fs::set_permissions(socket, Permissions::from_mode(0o666))?;
        let relay = Self { socket: socket.to_owned(), closing: Arc::default() };
        let closing = Arc::clone(&relay.closing);
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !closing.load(Ordering::SeqCst)) {
                // If the server is down, the client sees its connection close.
                let Ok(server) = UnixStream::connect(&server) else { continue };
                thread::spawn(move || {
                    thread::scope(|scope| {
                        scope.spawn(|| carry(&client, &server, bits_per_second));
                        carry(&server, &client, bits_per_second);
                    });
                });
            }
        });
        Ok(relay)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.closing.store(true, Ordering::SeqCst);
        // Only to wake the listener.
        let _ = UnixStream::connect(&self.socket);
    }
}

fn carry(mut from: &UnixStream, mut to: &UnixStream, bits_per_second: f64) {
    let mut packet = [0; PACKET];
    let mut link_free = Instant::now();
    while let Ok(len @ 1..) = from.read(&mut packet) {
        link_free = link_free.max(Instant::now() - CATCH_UP);
        link_free += Duration::from_secs_f64(len as f64 * 8.0 / bits_per_second);
        thread::sleep(link_free.saturating_duration_since(Instant::now()));
        if to.write_all(&packet[..len]).is_err() {
            break;
        }
    }
    // It may be closed already.
    let _ = to.shutdown(Shutdown::Both);
}
