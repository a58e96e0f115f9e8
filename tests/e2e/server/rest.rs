use leat_harness::{free_port, http, until};
use serde_json::{Value, json};

use super::rig::{Server, TEXT};
use crate::support::{JSON, json_lines};

const FORM: &[(&str, &str)] = &[("content-type", "application/x-www-form-urlencoded")];

#[test]
fn walkthrough_11_updates_and_rolls_back_by_data_flows_routes() {
    let (server, port) = (Server::start(), free_port());
    let status = |method, path, headers, body: &str| server.call(method, path, headers, body).status;
    let create = "name=NAME&definition=http | transform --expression=payload.toUpperCase() | log&deploy=false";
    assert_eq!(status("POST", "/streams/definitions", FORM, create), 201);
    assert_eq!(status("POST", "/streams/definitions", FORM, create), 409);
    assert_eq!(status("POST", "/streams/definitions?name=other&definition=http%20%7C", &[], ""), 400);
    assert_eq!(status("POST", "/streams/deployments/other", JSON, "{}"), 404);
    assert_eq!(server.get("/streams/validation/NAME")["appStatuses"]["transform"], "valid");
    let properties = json!({"app.http.server.port": port, "spring.cloud.dataflow.skipper.platformName": "default"});
    assert_eq!(status("POST", "/streams/deployments/NAME", JSON, &properties.to_string()), 201);
    assert_eq!(status("POST", "/streams/deployments/NAME", JSON, "{}"), 409);
    let listed = server.get("/streams/definitions?page=0&size=10&search=NAME");
    let stream = &listed["_embedded"]["streamDefinitionResourceList"][0];
    assert_eq!((&stream["name"], &stream["status"]), (&json!(server.name), &json!("deployed")));
    assert_eq!(stream["dslText"], "http | transform --expression=payload.toUpperCase() | log");
    assert_eq!(listed["page"], json!({"size": 10, "totalElements": 1, "totalPages": 1, "number": 0}));
    let url = format!("http://127.0.0.1:{port}");
    assert_eq!(server.echo(&url, "spring"), "SPRING");

    let pids = || {
        let apps = server.get("/runtime/apps")["_embedded"]["appStatusResourceList"].take();
        let pid = |app: &Value| {
            app["instances"]["_embedded"]["appInstanceStatusResourceList"][0]["attributes"]["pid"].clone()
        };
        let listed: Vec<_> = apps.as_array().unwrap().iter().map(pid).collect();
        assert_eq!(listed, server.pids(["http", "transform", "log"]).map(|pid| json!(pid.to_string())));
        listed
    };
    let before = pids();
    let update = json!({
        "releaseName": "NAME",
        "packageIdentifier": {"packageName": "NAME", "repositoryName": null},
        "updateProperties": {"app.transform.expression": "payload.toUpperCase().concat('!!!')"},
        "force": false,
        "appNames": null,
    });
    assert_eq!(status("POST", "/streams/deployments/update/NAME", JSON, &update.to_string()), 201);
    assert_eq!(before.iter().zip(pids()).map(|(old, new)| *old == new).collect::<Vec<_>>(), [true, false, true]);
    assert_eq!(server.echo(&url, "spring"), "SPRING!!!");
    assert!(server.call("GET", "/streams/deployments/manifest/NAME/2", &[], "").body.contains("concat("));
    assert!(server.get("/streams/deployments/NAME")["deploymentProperties"].as_str().unwrap().contains("concat("));
    let history = server.get("/streams/deployments/history/NAME");
    assert_eq!([0, 1].map(|at| history[at]["info"]["status"]["statusCode"].clone()), ["DEPLOYED", "DELETED"]);

    assert_eq!(status("POST", "/streams/deployments/rollback/NAME/1", &[], ""), 201);
    assert_eq!(server.echo(&url, "spring"), "SPRING");
    assert!(server.get("/streams/logs/NAME")["logs"][server.topic("log")].as_str().unwrap().ends_with(" : SPRING\n"));
    assert_eq!(status("POST", "/streams/deployments/scale/NAME/log/instances/2", &[], ""), 201);
    assert_eq!(server.get("/runtime/apps/NAME.log/instances")["page"]["totalElements"], 2);
    assert_eq!(server.get("/runtime/streams/NAME")["_embedded"]["streamStatusResourceList"][0]["version"], "4");
    assert_eq!(server.get("/streams/definitions/NAME/applications")[2]["type"], "sink");
    assert_eq!(server.get("/streams/definitions/NAME/related")["page"]["totalElements"], 1);
    for (_, link) in
        server.get("/")["_links"].as_object().unwrap().iter().filter(|(_, link)| link["templated"] == false)
    {
        assert_ne!(http::get(link["href"].as_str().unwrap()).status, 404, "{link}");
    }

    assert_eq!(status("DELETE", "/streams/deployments/NAME", &[], ""), 200);
    assert_eq!(
        (server.processes(), &server.get("/streams/definitions/NAME")["status"]),
        (vec![], &json!("undeployed"))
    );
    assert_eq!(status("DELETE", "/streams/definitions/NAME", &[], ""), 200);
    assert_eq!(status("GET", "/streams/definitions/NAME", &[], ""), 404);
}

#[test]
fn dead_letters_are_counted_and_each_is_replayed_once_after_an_update() {
    let server = Server::start();
    let url = server.deploy("http --port=0 | transform --expression=payload.n | log");
    [r#"{"n":1}"#, "two", "three"].iter().for_each(|body| http::send(&url, TEXT, body));
    until("the count", || server.status()["apps"][1]["deadLetters"] == 2);
    let letters = "/leat/streams/NAME/apps/transform/dead-letters";
    let listed = json_lines(&server.call("GET", letters, &[], "").body);
    assert!(listed.len() == 2 && listed.iter().all(|letter| letter["reason"].is_string()), "{listed:?}");

    server.update("app.transform.expression=payload");
    let replay =
        || serde_json::from_str::<Value>(&server.call("POST", &format!("{letters}/replay"), &[], "").body).unwrap();
    assert_eq!([replay()["count"].clone(), replay()["count"].clone()], [2, 0]);
    until("the replays", || crate::support::sorted(server.logged("log")) == ["1", "three", "two"]);
    until("the count", || server.status()["apps"][1]["deadLetters"] == 0);
}
