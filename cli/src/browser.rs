//! Chromium with an extension that announces its visits to the transport.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind, Read};
use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use mockingbird_schema::Digest;
use mockingbird_transport::{Announcer, Request};
use serde::Deserialize;
use serde_json::json;

use crate::Terminal;
use crate::transport::{ControlSocket, TOR_SOCKS};

/// The browser starts its host with no arguments of ours, so paths reach it in these variables.
const HOST_SCRIPT: &str =
    "#!/bin/sh\nexec \"$MOCKINGBIRD_PROGRAM\" browser-host --control \"$MOCKINGBIRD_CONTROL\"\n";
const LONGEST_MESSAGE: u32 = 8 << 10;

#[derive(Args)]
pub(crate) struct Browse {
    #[command(flatten)]
    control: ControlSocket,
    /// A folder for the browser's profile, which gets the extension
    #[arg(long, value_name = "DIR")]
    profile: PathBuf,
    /// Tor's SOCKS port
    #[arg(long, value_name = "ADDR", value_parser = crate::bundles::address, default_value = TOR_SOCKS)]
    socks: SocketAddr,
    /// The browser's program
    #[arg(long, value_name = "PROGRAM", default_value = "chromium")]
    chromium: PathBuf,
    /// More arguments for the browser
    #[arg(last = true)]
    arguments: Vec<OsString>,
}

impl Browse {
    pub(crate) fn run(self) -> Result<()> {
        // The browser would hide a wrong path.
        self.control.connect()?;
        let extension =
            install(&self.profile).with_context(|| self.profile.display().to_string())?;
        let with_path =
            |flag: &str, path: &Path| OsString::from_iter([flag.as_ref(), path.as_os_str()]);
        // Chromium does not start as root with its sandbox on.
        let own_file = tempfile::tempfile().context("cannot write in the temporary folder")?;
        let is_root = own_file.metadata()?.uid() == 0;
        let cause = Command::new(&self.chromium)
            .env("MOCKINGBIRD_PROGRAM", std::env::current_exe()?)
            .env("MOCKINGBIRD_CONTROL", std::path::absolute(&self.control.control)?)
            .arg(with_path("--user-data-dir=", &self.profile))
            .arg(with_path("--load-extension=", &extension))
            .arg(format!("--proxy-server=socks5://{}", self.socks))
            // Nothing may go round the proxy: no name lookups, and no UDP.
            .arg(format!("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {}", self.socks.ip()))
            .args(["--disable-quic", "--webrtc-ip-handling-policy=disable_non_proxied_udp"])
            .args(["--no-first-run", "--disable-background-networking", "--disable-sync"])
            .arg("--disable-component-update")
            .args(is_root.then_some("--no-sandbox"))
            .args(&self.arguments)
            .exec();
        bail!(
            "cannot start {}: {cause}\nInstall Chromium, or name it with --chromium.",
            self.chromium.display()
        )
    }
}

/// Writes the extension and its native messaging host into `profile`, and gives the extension's
/// folder.
fn install(profile: &Path) -> io::Result<PathBuf> {
    let (extension, hosts) = (profile.join("mockingbird"), profile.join("NativeMessagingHosts"));
    for folder in [&extension, &hosts] {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    let (extension, script) =
        (extension.canonicalize()?, hosts.canonicalize()?.join("mockingbird"));
    fs::write(extension.join("manifest.json"), include_str!("browser/manifest.json"))?;
    fs::write(extension.join("announce.js"), include_str!("browser/announce.js"))?;
    fs::write(&script, HOST_SCRIPT)?;
    fs::set_permissions(&script, Permissions::from_mode(0o700))?;
    let host = json!({
        "name": "mockingbird",
        "description": "Announces visits to the Mockingbird transport",
        "type": "stdio",
        "path": script.to_string_lossy(),
        "allowed_origins": [format!("chrome-extension://{}/", extension_id(&extension))],
    });
    fs::write(hosts.join("mockingbird.json"), host.to_string())?;
    Ok(extension)
}

/// Chromium names an unpacked extension by its path's SHA-256, in the hex digits `a` to `p`.
fn extension_id(folder: &Path) -> String {
    let digest = Digest::of(folder.as_os_str().as_bytes());
    let digits = digest.0[..16].iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.map(|digit| char::from(b'a' + digit)).collect()
}

#[derive(Args)]
pub(crate) struct BrowserHost {
    #[command(flatten)]
    control: ControlSocket,
}

/// What the extension says of a tab's page load or of a download, each known by its `id`.
#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
enum Event {
    Visit { id: String, site: String },
    Download { id: String },
    End { id: String },
}

impl BrowserHost {
    /// Each load has a connection of its own, and its visit ends with that.
    pub(crate) fn run(self, terminal: &Terminal) -> Result<()> {
        let mut loads = HashMap::new();
        while let Some(event) = next_event()? {
            // Unannounced traffic is still molded, so the browser can go on.
            if let Err(cause) = self.pass_on(event, &mut loads) {
                terminal.note(format_args!("mockingbird: {cause}"));
            }
        }
        Ok(())
    }

    fn pass_on(&self, event: Event, loads: &mut HashMap<String, Announcer>) -> Result<()> {
        let (Event::Visit { id, .. } | Event::Download { id } | Event::End { id }) = &event;
        // Kept until the next visit has begun, so that the link cannot stop between the two.
        let _earlier = loads.remove(id);
        if !matches!(event, Event::End { .. }) {
            let mut announcer = self.control.connect()?;
            announcer.announce(&match &event {
                Event::Visit { site, .. } => Request::Visit(site.parse().ok()),
                _ => Request::Download(None),
            })?;
            loads.insert(id.clone(), announcer);
        }
        Ok(())
    }
}

/// Native messaging puts a length in the machine's byte order before each JSON object.
fn next_event() -> Result<Option<Event>> {
    let mut length = [0; 4];
    match io::stdin().read_exact(&mut length) {
        Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => return Ok(None),
        read => read?,
    }
    let length = u32::from_ne_bytes(length);
    ensure!(length <= LONGEST_MESSAGE, "the browser's message is over {LONGEST_MESSAGE} bytes");
    // Serde's own message could quote the site.
    let event = serde_json::from_reader(io::stdin().take(length.into())).ok();
    event.context("the browser's message is not the extension's").map(Some)
}
