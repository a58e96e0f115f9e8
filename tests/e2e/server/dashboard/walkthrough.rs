use leat_harness::{Browser, free_port, http, until};

use crate::server::rig::{Server, TEXT};

#[test]
fn walkthrough_11_updates_and_rolls_back_in_the_dashboard() {
    let (server, browser, port) = (Server::start(), Browser::start(), free_port());
    let definition = |expression| format!("http --server.port={port} | transform --expression={expression} | log");
    browser.open(&server.url);
    browser.until_shown("No streams yet");
    browser.click("New stream");
    browser.fill("name", &server.name);
    browser.fill("definition", "http | transfrom | log");
    browser.until_shown("did you mean `transform`?");
    browser.fill("definition", &definition("payload.toUpperCase()"));
    browser.fill("samples", "a sample");
    browser.until_shown("A SAMPLE");
    browser.click("Deploy");
    browser.until_shown("Undeploy");
    let (url, before) = (format!("http://127.0.0.1:{port}"), server.pids(["http", "transform", "log"]));
    http::send(&url, TEXT, "spring");
    browser.click("Logs");
    browser.until_shown("log-sink : SPRING\n");

    browser.click("Edit");
    browser.fill("properties", "app.transform.expression=payload.toUpperCase().concat('!!!')");
    browser.until_shown("+ expression = payload.toUpperCase().concat('!!!')");
    browser.click("Update");
    browser.until_shown("is at release 2");
    let after = server.pids(["http", "transform", "log"]);
    assert_eq!([0, 1, 2].map(|app| before[app] == after[app]), [true, false, true]);
    assert_eq!(server.echo(&url, "spring"), "SPRING!!!");

    browser.click("History");
    browser.until_shown("− expression = payload.toUpperCase()\n");
    browser.click("Manifest");
    browser.until_shown("Manifest of release 2");
    assert!(browser.run("return document.querySelector('dialog').innerText").as_str().unwrap().contains("concat("));
    browser.click("Close");
    browser.click("Roll back to this");
    browser.click("Roll back");
    browser.until_shown("is at release 3");
    assert_eq!(browser.texts("h1 ~ .muted"), ["release 3"], "the page is behind its own message");
    assert_eq!(server.echo(&url, "spring"), "SPRING");

    browser.click("Destroy");
    browser.until_shown("Also delete its topics");
    browser.click("Destroy");
    browser.until_shown("No streams yet");
    assert_eq!((server.processes(), browser.errors()), (vec![], vec![]));
    let elsewhere =
        "return performance.getEntries().map(it => it.name).filter(it => it.includes('://') && !it.startsWith(origin))";
    assert_eq!(browser.run(elsewhere), serde_json::json!([]));
}

#[test]
fn records_dead_letters_and_state_are_shown_as_text_behind_the_token_and_by_keyboard() {
    const TOKEN: &str = "0123456789abcdef0123";
    const MARKUP: &str = "<img src=x onerror=alert(1)><script>alert(2)</script>";
    let (mut server, browser, port) =
        (Server::with(&[], &[("LEAT_SERVER_TOKEN", TOKEN)]), Browser::start(), free_port());
    let definition = format!("http --port={port} --key-header=user | transform --expression=payload.n | log");
    let mut create = server.command(&["stream", "create", "NAME", &definition, "--deploy", "--description", MARKUP]);
    leat_harness::Process::finish(create.env("LEAT_SERVER_TOKEN", TOKEN), 0);
    let url = format!("http://127.0.0.1:{port}");
    let post = |body: &str| http::send(&url, &[("user", "Glenn")], body);

    browser.open(&server.url);
    browser.fill("token", &format!("wrong{}", Browser::ENTER));
    browser.until_shown("not this server's token");
    browser.fill("token", &format!("{TOKEN}{}", Browser::ENTER));
    browser.until_shown(MARKUP);
    // The page is drawn again every second, and the focus must stay where it is.
    for stop in [&server.name, "…http"] {
        until("the keyboard to get there", || {
            browser.press(Browser::TAB);
            browser
                .run("return document.activeElement.matches('a') ? document.activeElement.innerText : ''")
                .as_str()
                .unwrap()
                .contains(stop)
        });
        browser.press(Browser::ENTER);
        browser.until_shown("Destroy");
    }
    browser.until_shown("Waiting for records");
    post(r#"{"n":18446744073709551615}"#);
    post(&format!("<b>{MARKUP}"));
    browser.until_shown(r#"{"n":18446744073709551615}"#);
    browser.until_shown(&format!("<b>{MARKUP}"));
    browser.until_shown("1 dead");
    assert!(browser.run("return document.activeElement.innerText").as_str().unwrap().contains("…http"));

    browser.click("Edit");
    browser.fill("properties", "app.transform.expression=payload");
    browser.click("Update");
    browser.click("Dead letters");
    browser.click_at("//*[@id='select-page']");
    browser.click("Replay");
    browser.until_shown("Replay 1 dead letter?");
    assert_eq!(browser.run("return document.querySelectorAll('main img, main script').length"), 0);
    browser.click("Replay");
    browser.until_shown("No dead letters");
    until("the replay", || server.logged("log").contains(&format!("<b>{MARKUP}")));

    server.kill();
    browser.until_shown("The server cannot be reached");
    server.start_again();
    browser.click("Apps");
    until("the server to be back", || !browser.text().contains("cannot be reached"));
    browser.click("Sign out");
    browser.until_shown("Sign in");
    assert_eq!(browser.run("return sessionStorage.length"), 0);
    super::assert_no_errors(&browser);
}
