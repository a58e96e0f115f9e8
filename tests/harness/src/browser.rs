//! Headless Chromium, driven through WebDriver.

use std::process::Command;

use serde_json::{Value, json};

use crate::http::Client;
use crate::{Process, free_port, until, until_some};

pub struct Browser {
    session: String,
    client: Client,
    _driver: Process,
}

pub struct Window(String);

impl Browser {
    pub const ENTER: &str = "\u{e007}";
    pub const TAB: &str = "\u{e004}";
    const SELECT_ALL: &str = "\u{e009}a\u{e000}";

    pub fn start() -> Self {
        let (port, client) = (free_port(), Client::default());
        let driver = Process::start(Command::new("chromedriver").arg(format!("--port={port}")));
        until("chromedriver", || driver.stdout().contains("started successfully"));
        // Its sandbox refuses root, and it only ever shows the server under test.
        let arguments =
            ["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--window-size=1400,1400"];
        let wanted = json!({"goog:chromeOptions": {"args": arguments}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let mut browser = Self { session: format!("http://127.0.0.1:{port}/session"), client, _driver: driver };
        let session = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}})).unwrap();
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({"url": url})).unwrap();
    }

    pub fn reload(&self) {
        self.post("/refresh", json!({})).unwrap();
    }

    /// Opens a further window, and turns to it. Unlike tabs, all windows count as visible, and so keep polling.
    pub fn open_window(&self, url: &str) -> Window {
        let handle = self.post("/window/new", json!({"type": "window"})).unwrap()["handle"].take();
        let window = Window(handle.as_str().unwrap().to_owned());
        self.turn_to(&window);
        self.open(url);
        window
    }

    pub fn turn_to(&self, Window(handle): &Window) {
        self.post("/window", json!({"handle": handle})).unwrap();
    }

    /// Chromium's windows cannot be as narrow as a phone's screen.
    pub fn emulate_phone(&self) {
        let screen = json!({"width": 390, "height": 844, "deviceScaleFactor": 1, "mobile": true});
        self.post("/goog/cdp/execute", json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": screen})).unwrap();
    }

    /// The result of a function's body.
    pub fn run(&self, script: &str) -> Value {
        self.post("/execute/sync", json!({"script": script, "args": []})).unwrap()
    }

    pub fn text(&self) -> String {
        self.run("return document.body.innerText").as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn until_shown(&self, text: &str) {
        until(&format!("{text:?} on the page"), || self.text().contains(text));
    }

    #[track_caller]
    pub fn until_gone(&self, text: &str) {
        until(&format!("{text:?} to leave the page"), || !self.text().contains(text));
    }

    /// The text of each element that a CSS selector finds, or the value if it is a field.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let read = "it => it.matches('input, textarea') ? it.value : it.innerText ?? ''";
        let script = format!("return [...document.querySelectorAll({})].map({read})", json!(selector));
        serde_json::from_value(self.run(&script)).unwrap()
    }

    /// Whether the button with this text can be clicked.
    pub fn is_enabled(&self, text: &str) -> bool {
        self.texts("button:enabled").iter().any(|button| button == text)
    }

    /// Clicks the first element that an XPath finds, once there is one.
    #[track_caller]
    pub fn click_at(&self, xpath: &str) {
        self.on(xpath, "click", json!({}));
    }

    /// Clicks the first link or button whose text starts so, once it can be clicked. An open dialog hides the rest.
    #[track_caller]
    pub fn click(&self, text: &str) {
        let control =
            format!("*[self::a[@href] or self::button[not(@disabled)]][starts-with(normalize-space(), '{text}')]");
        self.on(&format!("//dialog//{control} | /html[not(//dialog)]//{control}"), "click", json!({}));
    }

    /// Replaces what the input with this id holds, key by key.
    #[track_caller]
    pub fn fill(&self, id: &str, text: &str) {
        self.on(&format!("//*[@id='{id}']"), "value", json!({"text": format!("{}{text}", Self::SELECT_ALL)}));
    }

    /// Presses a key wherever the focus is.
    pub fn press(&self, key: &str) {
        let strokes = ["keyDown", "keyUp"].map(|stroke| json!({"type": stroke, "value": key}));
        self.post("/actions", json!({"actions": [{"type": "key", "id": "keyboard", "actions": strokes}]})).unwrap();
    }

    /// Exceptions, and whatever the content security policy has blocked. A refused request is not among them.
    pub fn errors(&self) -> Vec<Value> {
        let entries = self.post("/se/log", json!({"type": "browser"})).unwrap();
        entries.as_array().unwrap().iter().filter(|entry| entry["source"] != "network").cloned().collect()
    }

    #[track_caller]
    fn on(&self, xpath: &str, action: &str, body: Value) {
        until_some(xpath, || {
            let found = self.post("/element", json!({"using": "xpath", "value": xpath})).ok()?;
            self.post(&format!("/element/{}/{action}", found.as_object()?.values().next()?.as_str()?), body.clone())
                .ok()
        });
    }

    fn post(&self, path: &str, body: Value) -> Result<Value, String> {
        let answer = self.client.post(&format!("{}{path}", self.session), &[], body.to_string().as_bytes());
        let answer = answer.map_err(|error| error.to_string())?;
        let value = serde_json::from_str::<Value>(&answer.body).unwrap()["value"].take();
        if answer.status == 200 { Ok(value) } else { Err(value["message"].to_string()) }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let text = self.post("/execute/sync", json!({"script": "return document.body.innerText", "args": []}));
            eprintln!("--- the page\n{}", text.unwrap_or_default().as_str().unwrap_or_default());
        }
        let _ = self.client.call("DELETE", &self.session, &[], b"");
    }
}
