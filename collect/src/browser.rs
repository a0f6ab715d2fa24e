//! A headless Chromium that can reach nothing but a gate.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;
use tokio::time::timeout;
use url::Url;

use crate::devtools::DevTools;
use crate::program::Program;
use crate::{CollectError, Failure};

const PATIENCE: Duration = Duration::from_secs(60);
const GATE: &str = "gate.invalid";
const BROWSER: &Value = &Value::Null;

/// Chromium wants its pipes as descriptors 3 and 4, which safe Rust cannot arrange. With pipes, no
/// other program can drive it, and it exits when the collector does.
const WITH_PIPES: &str = r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >&2"#;

const FLAGS: &[&str] = &[
    // With no display. `--headless` would name itself in the user agent, and sites answer that, or
    // `navigator.webdriver`, with block pages.
    "--ozone-platform=headless",
    "--ozone-override-screen-size=1920,1080",
    "--disable-blink-features=AutomationControlled",
    "--password-store=basic",
    "--remote-debugging-pipe",
    "--no-startup-window",
    "--no-first-run",
    "--disable-gpu",
    "--window-size=1400,1000",
    // Only a visit's profile is given the gate. Whatever else the browser tries, such as updates,
    // meets a proxy that does not exist, and no other name or address resolves.
    "--proxy-server=socks5://nowhere.invalid:1",
    "--proxy-bypass-list=<-loopback>",
    "--host-resolver-rules=MAP gate.invalid 127.0.0.1,MAP * ~NOTFOUND",
    // UDP would go round the proxy.
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    // These keep the browser's own requests out of a visit's profile.
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-extensions",
    "--disable-sync",
    concat!(
        "--disable-features=AutofillServerCommunication,MediaRouter,OptimizationHints,Translate,",
        // Getting these ready for each profile takes longer than most pages do.
        "PreloadTopChromeWebUI,SpareRendererForSitePerProcess,WebUIOmniboxAimPopup,WebUIOmniboxPopup",
    ),
];

pub(crate) struct Browser {
    devtools: DevTools,
    program: Program,
    _files: TempDir,
}

/// The one tab of a profile that lives in memory, with a cache, cookies and connections of its own.
pub(crate) struct Tab<'a> {
    devtools: &'a mut DevTools,
    profile: Value,
    session: Value,
    frame: Value,
    /// The request for the page's latest document. A script or a redirect can replace it.
    document: Value,
}

impl Browser {
    pub(crate) async fn start(
        name: &Path,
        scratch: &Path,
        log: PathBuf,
        has_sandbox: bool,
    ) -> Result<Self, CollectError> {
        let files = tempfile::tempdir_in(scratch);
        let files = files.map_err(|cause| CollectError::File(scratch.into(), cause))?;
        let mut data_folder = OsString::from("--user-data-dir=");
        data_folder.push(files.path());
        let mut program = Program::start(name, log, |_| {
            let mut command = Command::new("/bin/sh");
            command.args(["-c", WITH_PIPES]).arg(name).args(FLAGS).arg(data_folder);
            command.args((!has_sandbox).then_some("--no-sandbox"));
            command.env("XDG_CONFIG_HOME", files.path()).env("TMPDIR", scratch);
            command.stdin(Stdio::piped()).stdout(Stdio::piped());
            command
        })?;
        let pipes = program.child.stdin.take().zip(program.child.stdout.take());
        let (commands, messages) = pipes.ok_or(CollectError::Browser("it has no pipes".into()))?;
        let mut devtools = DevTools::new(commands, messages);
        match patiently(devtools.call(BROWSER, "Browser.getVersion", json!({}))).await {
            Err(Failure::Browser(cause)) => Err(CollectError::Browser(program.explain(cause))),
            _ => Ok(Self { devtools, program, _files: files }),
        }
    }

    pub(crate) async fn new_tab(&mut self, gate_port: u16) -> Result<Tab<'_>, Failure> {
        let devtools = &mut self.devtools;
        patiently(async move {
            let mut call = async |method, parameters, key: &str| {
                devtools.call(BROWSER, method, parameters).await.map(|result| result[key].clone())
            };
            let proxy = format!("socks5://{GATE}:{gate_port}");
            let proxy = json!({"proxyServer": proxy, "proxyBypassList": "<-loopback>"});
            let profile = call("Target.createBrowserContext", proxy, "browserContextId").await?;
            let no_downloads = json!({"behavior": "deny", "browserContextId": profile});
            call("Browser.setDownloadBehavior", no_downloads, "").await?;
            let blank = json!({"url": "about:blank", "browserContextId": profile});
            let frame = call("Target.createTarget", blank, "targetId").await?;
            let target = json!({"targetId": frame, "flatten": true});
            let session = call("Target.attachToTarget", target, "sessionId").await?;
            for method in ["Inspector.enable", "Page.enable", "Network.enable"] {
                devtools.call(&session, method, json!({})).await?;
            }
            // The size of Tor Browser's viewport, which decides what images a page loads.
            let size =
                json!({"width": 1400, "height": 900, "deviceScaleFactor": 1, "mobile": false});
            devtools.call(&session, "Emulation.setDeviceMetricsOverride", size).await?;
            Ok(Tab { devtools, profile, session, frame, document: Value::Null })
        })
        .await
    }

    pub(crate) async fn close(self) {
        drop(self.devtools);
        self.program.wait().await;
    }
}

impl Tab<'_> {
    /// Waits for the page's load event.
    pub(crate) async fn load(&mut self, page: &Url) -> Result<(), Failure> {
        let url = json!({"url": page.as_str()});
        let started = self.devtools.call(&self.session, "Page.navigate", url).await?;
        if started["isDownload"] == true {
            return Err(Failure::Load("a download, not a page".into()));
        }
        if let Some(cause) = started["errorText"].as_str() {
            // An error status with no body is reported here too, and its event says which.
            if cause != "net::ERR_HTTP_RESPONSE_CODE_FAILURE" {
                return Err(Failure::Load(cause.into()));
            }
        }
        while !self.next_event_is_load().await? {}
        Ok(())
    }

    /// Returns only if the loaded page goes on to fail.
    pub(crate) async fn watch(&mut self) -> Failure {
        loop {
            if let Err(failure) = self.next_event_is_load().await {
                return failure;
            }
        }
    }

    /// Discards the profile. If this fails, the browser is of no more use.
    pub(crate) async fn close(self) -> Result<Value, Failure> {
        let profile = json!({"browserContextId": self.profile});
        patiently(self.devtools.call(BROWSER, "Target.disposeBrowserContext", profile)).await
    }

    async fn next_event_is_load(&mut self) -> Result<bool, Failure> {
        let event = self.devtools.next_event(&self.session).await?;
        let details = &event["params"];
        let of_document = details["requestId"] == self.document;
        match event["method"].as_str().unwrap_or_default() {
            "Network.requestWillBeSent"
                if details["type"] == "Document" && details["frameId"] == self.frame =>
            {
                self.document = details["requestId"].clone();
            }
            "Network.responseReceived" if of_document => {
                if let Some(status @ 400..) = details["response"]["status"].as_u64() {
                    return Err(Failure::Status(status));
                }
            }
            // A page that goes on to another cancels its own document.
            "Network.loadingFailed" if of_document && details["canceled"] != true => {
                return Err(Failure::Load(
                    details["errorText"].as_str().unwrap_or_default().into(),
                ));
            }
            // An open dialog would hold the load event back.
            "Page.javascriptDialogOpening" => {
                let dismiss = json!({"accept": false});
                self.devtools.send(&self.session, "Page.handleJavaScriptDialog", dismiss).await?;
            }
            "Inspector.targetCrashed" => return Err(Failure::Browser("the tab crashed".into())),
            // The blank page has a load event of its own.
            "Page.loadEventFired" => return Ok(!self.document.is_null()),
            _ => {}
        }
        Ok(false)
    }
}

async fn patiently<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let silent = || Failure::Browser("it does not answer".into());
    timeout(PATIENCE, work).await.map_err(|_| silent())?
}
