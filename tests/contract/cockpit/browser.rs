//! Headless Chromium, driven over WebDriver.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    time::Duration,
};

use crate::support::{host::find_program, wait};
use loop_tick::os::http;
use serde_json::{Value, json};
use tempfile::TempDir;

const CHROMIUM_FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --disable-dev-shm-usage";

pub struct Browser {
    driver: Child,
    session_url: String,
    client: reqwest::Client,
    runtime: tokio::runtime::Runtime,
    _home: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let home = TempDir::new().unwrap();
        let mut command = Command::new(find_program("chromedriver"));
        command.arg("--port=0").env_clear().env("HOME", home.path()).env("PATH", "/usr/bin:/bin");
        let mut driver = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let port = BufReader::new(driver.stdout.as_mut().unwrap())
            .lines()
            .find_map(|line| Some(line.ok()?.split_once("successfully on port ")?.1.trim_end_matches('.').to_owned()));
        let session_url = format!("http://127.0.0.1:{}/session", port.expect("chromedriver did not start"));
        let mut flags: Vec<_> = CHROMIUM_FLAGS.split(' ').map(String::from).collect();
        flags.push(format!("--user-data-dir={}", home.path().join("profile").display()));
        flags.extend(rustix::process::geteuid().is_root().then(|| "--no-sandbox".into()));
        let client = http::build_client(&session_url.parse().unwrap()).unwrap();
        let mut browser = Self { driver, session_url, client, runtime: http::build_runtime().unwrap(), _home: home };
        let capabilities = json!({
            "goog:chromeOptions": { "binary": find_program("chromium"), "args": flags },
            "goog:loggingPrefs": { "browser": "ALL" },
        });
        let response = browser.post("", json!({ "capabilities": { "alwaysMatch": capabilities } }));
        browser.session_url += &format!("/{}", response["sessionId"].as_str().unwrap());
        browser
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let request = self.client.post(format!("{}{path}", self.session_url)).json(&body);
        let response = self
            .runtime
            .block_on(async { request.timeout(Duration::from_secs(120)).send().await?.json::<Value>().await });
        let value = response.unwrap()["value"].take();
        assert!(value.get("error").is_none(), "{path}: {value}");
        value
    }

    pub fn open_url(&self, url: &str) {
        self.post("/url", json!({ "url": url }));
    }

    pub fn send_devtools_command(&self, command: &str, parameters: Value) -> Value {
        self.post("/goog/cdp/execute", json!({ "cmd": command, "params": parameters }))
    }

    pub fn emulate_screen(&self, width: u32, scheme: &str) {
        let screen = json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false });
        self.send_devtools_command("Emulation.setDeviceMetricsOverride", screen);
        let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
        self.send_devtools_command("Emulation.setEmulatedMedia", json!({ "features": features }));
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({ "script": format!("return ({expression})"), "args": [] }))
    }

    #[track_caller]
    pub fn wait_until(&self, condition: &str) {
        wait::wait_until(condition, || self.evaluate(condition) == true);
    }

    /// Returns console errors and policy violations since the last call.
    pub fn take_console_log(&self) -> Value {
        self.post("/se/log", json!({ "type": "browser" }))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.runtime.block_on(async { self.client.delete(&self.session_url).send().await.ok() });
        self.driver.kill().ok();
        self.driver.wait().ok();
    }
}
