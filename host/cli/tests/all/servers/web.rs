//! Plain HTTP.

use super::fact;
use super::stores::Store;
use crate::support::served::Listener;
use crate::support::{Desk, zip};

fn log(name: &str) -> String {
    std::fs::read_to_string(fact(&format!("/nginx/{name}"))).unwrap()
}

#[test]
fn credentials_follow_a_redirect_only_on_their_own_host() {
    let store = Store::new("https").on(fact("/nginx/url"), "/basic");
    let (desk, name) = (&store.desk, store.path.trim_start_matches("/basic"));
    let url = |folder: &str| format!("{}/{folder}{name}/f", store.server);
    desk.feed(&["write", &url("moved")], "guarded").ok();
    desk.feed(&["write", &url("open")], "public").ok();
    assert_eq!(desk.howdah(&["cat", &url("moved"), &url("away")]).ok().text(), "guardedpublic");
    let away = log("away_log");
    let own: Vec<_> = away.lines().filter(|line| line.contains(name)).collect();
    assert!(!own.is_empty() && own.iter().all(|line| !line.contains("Basic")), "{away}");
    desk.put("howdah.toml", store.table("s") + &format!("[tenants.t]\nstores = ['s']\ngrants = [{{ plugin = '*', allow = ['read'], on = '{}/**' }}]", store.server));
    desk.howdah(&["cat", &url("away"), "--tenant", "t"]).fails(3, &["not its store's host"]);
    assert_eq!(log("away_log"), away);
}

#[test]
fn a_bearer_token_is_sent() {
    let store = Store::new("https")
        .on(fact("/nginx/tls_url"), "/bearer")
        .with("password", "")
        .with("user", "");
    store.desk.feed(&["write", &store.url("f")], "x").fails(1, &["401"]);
    let store = store.with("token", fact("/nginx/token"));
    store.desk.feed(&["write", &store.url("f")], "x").ok();
    assert_eq!(store.cat("f"), b"x");
}

#[test]
fn a_query_is_sent_only_with_prevent_url_encoding_and_is_never_shown() {
    let (desk, server) = (Desk::new(), Listener::start(|_, _| (201, String::new())));
    for (is_encoded, sent) in
        [(true, "PUT /a%20b?sig=x%2Fy&n=1 "), (false, "PUT /a%2520b%3Fsig=x%252Fy%26n=1 ")]
    {
        let pipeline = format!(
            "[[steps]]\nuse = 'writer'\nwith = {{ directory = '{}', file = 'a%20b?sig=x%2Fy&n=1', prevent-url-encoding = {is_encoded} }}",
            server.url
        );
        assert_eq!(desk.run(&pipeline, &[], "body").ok().text().contains("sig="), !is_encoded);
        let (head, body) = server.requests.lock().unwrap().pop().unwrap();
        assert!(head.starts_with(sent) && body == "body", "{head}");
    }
}

#[test]
fn a_server_that_ignores_ranges_still_serves_an_archive() {
    let archive = zip::of(&[("a", "1"), ("b", "2")]);
    let socket = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/a.zip", socket.local_addr().unwrap());
    std::thread::spawn(move || {
        use std::io::{Read, Write};
        for mut client in socket.incoming().flatten() {
            let head = format!("HTTP/1.0 200 OK\r\ncontent-length: {}\r\n\r\n", archive.len());
            drop(
                client
                    .read(&mut [0; 4096])
                    .and_then(|_| client.write_all(&[head.as_bytes(), &archive].concat())),
            );
        }
    });
    assert_eq!(Desk::new().howdah(&["unzip", &url]).ok().text(), "12");
}

#[test]
fn a_webdav_folder_that_reads_like_a_file_is_not_deleted() {
    let folder = "<d:multistatus xmlns:d='DAV:'><d:resourcetype><d:collection/></d:resourcetype></d:multistatus>";
    let server = Listener::start(move |head, _| match head.starts_with("PROPFIND") {
        true => (207, folder.into()),
        false => (200, "This is the WebDAV interface.".into()),
    });
    Desk::new().howdah(&["rm", &format!("{}/photos", server.url)]).fails(1, &["folder"]);
    assert!(server.requests.lock().unwrap().iter().all(|(head, _)| !head.starts_with("DELETE")));
}
