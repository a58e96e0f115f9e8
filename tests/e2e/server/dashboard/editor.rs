use leat_harness::{Browser, free_port, http, until};

use super::{assert_no_errors, browse, page};
use crate::server::rig::Server;
use crate::support::{JSON, table};

fn definition(browser: &Browser) -> String {
    leat_harness::until_some("the editor", || browser.texts("#definition").pop())
}

#[test]
fn two_editors_conflict_and_each_edits_what_is_in_effect() {
    let (server, browser) = (Server::start(), Browser::start());
    let stream = |expression: &str| format!(r#"http --port=0 | transform --expression="{expression}" | log"#);
    let [first, second] = [(); 2].map(|()| {
        let window = browser.open_window(&page(&server, "new"));
        browser.fill("name", &server.name);
        browser.fill("definition", &stream("payload"));
        until("the check", || browser.is_enabled("Deploy"));
        window
    });
    browser.click("Deploy");
    browser.until_shown("Undeploy");
    browser.turn_to(&first);
    browser.click("Deploy");
    browser.until_shown("there is already a stream called");
    assert_eq!((server.history().len(), definition(&browser)), (1, stream("payload")));
    let url = server.status()["apps"][0]["url"].as_str().unwrap().to_owned();

    server.update("app.transform.expression=payload+'!'");
    browser.open(&page(&server, "streams/NAME"));
    browser.until_shown(&stream("payload+'!'"));
    for (window, expression) in [(&first, "payload+'1'"), (&second, "payload+'2'")] {
        browser.turn_to(window);
        browser.click("Edit");
        assert_eq!([definition(&browser), browser.texts("#properties").concat()], [stream("payload+'!'"), "".into()]);
        browser.fill("definition", &stream(expression));
        browser.until_shown(&format!("+ expression = {expression}"));
    }
    browser.click("Update");
    browser.until_shown("is at release 3");
    assert_eq!(server.echo(&url, "a"), "a2");

    browser.turn_to(&first);
    browser.until_shown("has been changed since you began this draft");
    assert!(!browser.is_enabled("Update") && browser.text().contains(&stream("payload+'2'")));
    assert!(!browser.text().contains("What the update does"));
    browser.click("Keep my draft");
    browser.until_shown("− expression = payload+'2'");
    browser.click("Update");
    browser.until_shown("is at release 4");
    assert_eq!(server.echo(&url, "a"), "a1");

    // A question that was asked before a change does not hold after it.
    browser.click("Undeploy");
    browser.until_shown("Its apps stop.");
    server.update("app.*.log.expression='older',app.*.expression='newer'");
    browser.click("Undeploy");
    browser.until_shown("has been changed meanwhile, so nothing was done");
    assert_eq!(server.status()["version"], 5);

    // In the order of their letters, the older of the two spellings would come last, and win.
    browser.until_shown("app.*.expression=");
    browser.click("Undeploy");
    browser.click("Undeploy");
    browser.until_shown("is undeployed");
    browser.click("Deploy");
    browser.until_shown("is at release 6");
    assert_eq!(server.echo(server.status()["apps"][0]["url"].as_str().unwrap(), "a"), "newer");
    assert_no_errors(&browser);
}

#[test]
fn a_url_shows_all_but_its_password_and_keeps_that_for_the_same_host() {
    let (old, new, server) = (table("n int"), table("n int"), Server::start());
    let with_password = old.url.replace("postgres@", "postgres:a-long-hunter2@");
    let url = server.deploy(&format!("http --port=0 | jdbc --table-name=t --url={with_password}"));
    let browser = browse(&server, "streams/NAME/edit");
    let shown = definition(&browser);
    assert!(shown.ends_with(&old.url.replace("postgres@", "postgres:******@")), "{shown}");

    browser.fill("definition", &shown.replace("127.0.0.1", "127.0.0.2"));
    browser.until_shown("kept only for the same name, user and host");
    browser.fill("definition", &shown.replace(&old.name, &new.name));
    browser.until_shown("+ url = ");
    browser.click("Update");
    browser.click("History");
    until("both databases", || {
        browser.texts("del, ins").iter().take(2).map(|it| it.contains(&new.name)).eq([false, true])
    });
    assert!(browser.text().contains(&format!("/{}", old.name)) && !browser.text().contains("hunter2"));
    http::send(&url, JSON, r#"{"n":1}"#);
    new.until_rows("SELECT n FROM t", &["1"]);
    let environment = std::fs::read(format!("/proc/{}/environ", server.processes_of("jdbc")[0].0)).unwrap();
    assert!(String::from_utf8_lossy(&environment).contains(&with_password.replace(&old.name, &new.name)));
}

#[test]
fn a_draft_is_checked_helped_and_saved_and_outlasts_a_reload_an_outage_and_a_new_token() {
    const TOKEN: &str = "0123456789abcdef0123";
    let (mut server, port) = (Server::start(), free_port());
    server.stream(&["create", "NAME-other", &format!("http --port={port} > :NAME.other"), "--deploy"]);
    server.stream(&["create", "NAME", "http --port=0 | log"]);
    let browser = browse(&server, "streams/NAME/edit");
    for (topic, text) in [("The stream language", "A tap"), ("Options of every app", "--key-expression")] {
        browser.click_at(&format!("//summary[contains(., '{topic}')]"));
        browser.until_shown(text);
    }
    browser.fill("definition", &format!("http --port={port} | log"));
    browser.until_shown(&format!("-other.http listens on port {port}"));

    let draft = "http --port=0 | transform --expression=payload.value*2 | log";
    browser.fill("definition", draft);
    browser.fill("samples", r#"{"value": 21}"#);
    until("the result", || browser.texts("#trial .value").contains(&"42".to_owned()));
    browser.click("Streams");
    browser.until_shown("2 streams");
    browser.open(&page(&server, "streams/NAME/edit"));
    browser.reload();
    browser.until_shown("This is the draft that you left here");
    assert_eq!(definition(&browser), draft);

    browser.click("Save only");
    browser.until_shown("is saved");
    let status = server.status();
    assert_eq!([&status["definition"], &status["status"]], [draft, "undeployed"]);

    browser.click("Edit");
    browser.until_shown("The definition is valid");
    server.kill();
    browser.fill("properties", "deployer.log.count=2");
    browser.until_shown("The server cannot be reached");
    server.start_again();
    until("the check", || browser.is_enabled("Deploy") && browser.text().contains("× 2"));
    server.kill();
    server.start_again_with("LEAT_SERVER_TOKEN", TOKEN);
    browser.fill("token", &format!("{TOKEN}{}", Browser::ENTER));
    browser.until_shown("The definition is valid");
    assert_eq!(browser.texts("#properties"), ["deployer.log.count=2"]);
    assert_no_errors(&browser);
}

#[test]
fn a_script_of_several_lines_is_tried_deployed_and_edited() {
    let (server, browser) = (Server::start(), Browser::start());
    let stream = "http --port=0 | script --script=\"// Doubles it.\nconst n = payload.n * 2\n;`is ${n}`\" | log";
    browser.open(&page(&server, "new"));
    browser.fill("name", &server.name);
    browser.fill("definition", stream);
    browser.fill("samples", r#"{"n": 21}"#);
    until("the result", || browser.texts("#trial .value").contains(&"is 42".to_owned()));
    until("the check", || browser.is_enabled("Deploy"));
    browser.click("Deploy");
    browser.until_shown("Undeploy");
    assert_eq!(server.echo(server.status()["apps"][0]["url"].as_str().unwrap(), r#"{"n": 4}"#), "is 8");
    browser.click("Edit");
    assert_eq!(definition(&browser), stream);
    assert_no_errors(&browser);
}
