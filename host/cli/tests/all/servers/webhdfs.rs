//! WebHDFS on real Hadoop, and what only a mock can be made to do.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use howdah_storage::azure::{self, AzureOptions};
use howdah_storage::http::{HttpOptions, dns};
use howdah_storage::webhdfs::WebHdfs;
use howdah_storage::{Backend, Location};

use super::conformance::{azure_options, web_options};
use super::hdfs::Cluster;
use super::{assert_keeps_secret, fact};
use crate::support::{Desk, MIB, noise};

const FILE: &str = r#"{"FileStatus":{"type":"FILE","length":6,"pathSuffix":"","permission":"644","owner":"a","group":"a","modificationTime":1,"accessTime":1,"replication":1,"blockSize":1048576}}"#;
const FOLDER: &str = r#"{"FileStatus":{"type":"DIRECTORY","length":0,"pathSuffix":"","permission":"755","owner":"a","group":"a","modificationTime":1,"accessTime":0,"replication":0,"blockSize":0}}"#;
const MISSING: &str = r#"{"RemoteException":{"exception":"FileNotFoundException","javaClassName":"java.io.FileNotFoundException","message":"no such file"}}"#;

/// Gives each request's head to `answer`, one request to a connection.
fn mock(answer: impl Fn(&str, &mut TcpStream) + Send + Sync + 'static) -> SocketAddr {
    let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for (mut client, answer) in
            listener.incoming().flatten().map(|client| (client, answer.clone()))
        {
            let lines = BufReader::new(&client)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty());
            let head = lines.collect::<Vec<_>>().join("\n");
            std::thread::spawn(move || answer(&head, &mut client));
        }
    });
    address
}

/// `status` may have headers after it.
fn reply(client: &mut TcpStream, status: &str, body: &str) {
    let _ = write!(
        client,
        "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
}

fn desk_for(address: SocketAddr, keys: &str) -> Desk {
    let desk = Desk::new().with_env("HOWDAH_CONFIG", "howdah.toml");
    desk.put("howdah.toml", format!("[stores.web]\nurl = 'webhdfs://{address}'\n{keys}"));
    desk
}

#[test]
fn odd_names_mean_the_same_to_both_protocols() {
    let cluster = Cluster::new();
    let (desk, name) = (&cluster.desk, "a+b %25;c=d#?é");
    for server in [fact("/hadoop/webhdfs"), fact("/httpfs/url")] {
        let url = |name: &str| format!("{server}{}/{name}", cluster.path);
        desk.feed(&["write", &url(name)], noise(MIB)).ok();
        assert_eq!(cluster.names(), [name]);
        assert_eq!(desk.howdah(&["ls", "-C", &url("")]).ok().text(), url(name) + "\n");
        desk.howdah(&["mv", &url(name), &url("&+ %2B")]).ok();
        assert!(desk.howdah(&["cat", &cluster.url("&+ %2B")]).ok().stdout == noise(MIB));
        desk.howdah(&["rm", "-skipTrash", &url("&+ %2B")]).ok();
    }
    assert!(cluster.names().is_empty());
}

#[test]
fn a_listing_of_several_pages_is_whole() {
    let cluster = Cluster::new();
    let folders: Vec<_> = (0..2100).map(|index| cluster.url(&format!("{index:04} +%"))).collect();
    cluster
        .desk
        .howdah(
            &["mkdir"].into_iter().chain(folders.iter().map(String::as_str)).collect::<Vec<_>>(),
        )
        .ok();
    for server in [fact("/hadoop/url"), fact("/hadoop/webhdfs"), fact("/httpfs/url")] {
        let listed =
            cluster.desk.howdah(&["ls", "-C", &format!("{server}{}", cluster.path)]).ok().text();
        assert!(listed.replace(server, fact("/hadoop/url")).lines().eq(&folders), "{server}");
    }
}

#[test]
fn a_rename_that_answers_false_has_failed() {
    let address = mock(|head, client| match head {
        _ if head.contains("op=RENAME") => reply(client, "200 OK", r#"{"boolean":false}"#),
        _ if head.contains("/v1/old?") => reply(client, "200 OK", FILE),
        _ if head.contains("/v1/new?") => reply(client, "404 Not Found", MISSING),
        _ => reply(client, "200 OK", FOLDER),
    });
    desk_for(address, "")
        .howdah(&["mv", "webhdfs:///old", "webhdfs:///new"])
        .fails(1, &["/old", "rename"]);
}

#[test]
fn only_a_stalled_body_times_out() {
    let server = |pause: Duration| {
        mock(move |head, client| {
            if !head.contains("op=OPEN") {
                return reply(client, "200 OK", FILE);
            }
            let _ =
                write!(client, "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 6\r\n\r\n");
            for byte in b"steady".chunks(1) {
                std::thread::sleep(pause);
                let _ = client.write_all(byte);
            }
        })
    };
    let cat = |pause| {
        desk_for(server(pause), "idle-timeout = '1500ms'").howdah(&["cat", "webhdfs:///file"])
    };
    assert_eq!(cat(Duration::from_millis(400)).ok().text(), "steady");
    assert_eq!(cat(Duration::from_secs(600)).fails(1, &["/file", "progress"]).text(), "");
}

#[test]
fn throttling_is_waited_out_and_a_refusal_is_not() {
    for (status, code, expected) in [
        ("429 Slow Down\r\nretry-after: 1", 0, 3),
        ("503 Busy", 0, 3),
        ("401 No", 1, 1),
        ("403 No", 1, 1),
    ] {
        let requests = Arc::new(AtomicUsize::new(0));
        let counted = requests.clone();
        let address = mock(move |_, client| match counted.fetch_add(1, SeqCst) {
            0 | 1 => reply(client, status, ""),
            _ => reply(client, "200 OK", FILE),
        });
        let run = desk_for(address, "").howdah(&["stat", "webhdfs:///file"]).fails(code, &[]);
        assert_eq!(requests.load(SeqCst), expected, "{status}");
        assert!(!status.contains("retry-after") || run.elapsed >= Duration::from_secs(2));
    }
}

#[test]
fn a_gateway_gets_the_password_and_no_other_host_does() {
    const BASIC: &str = "authorization: Basic Z3Vlc3Q6Z3Vlc3QtcGFzc3dvcmQ=";
    let elsewhere = mock(|head, client| {
        reply(client, "200 OK", if head.contains("authorization") { "leaked" } else { "direct" })
    });
    let gateway = mock(move |head, client| match head {
        _ if !head.contains(BASIC) || !head.contains(" /gateway/default/webhdfs/") => {
            reply(client, "401 No", "")
        }
        _ if head.contains("/far?op=OPEN") => {
            reply(client, &format!("307 There\r\nlocation: http://{elsewhere}/data"), "")
        }
        _ if head.contains("op=OPEN") => {
            reply(client, "307 Here\r\nlocation: /gateway/default/webhdfs/data/v1?_=x", "")
        }
        _ if head.contains("/data/v1?_=x") => reply(client, "200 OK", "hidden"),
        _ => reply(client, "200 OK", FILE),
    });
    let knox = |password| {
        desk_for(
            gateway,
            &format!(
                "endpoint = 'http://{gateway}/gateway/default'\nuser = 'guest'\npassword = '{password}'"
            ),
        )
    };
    let run = knox("guest-password")
        .howdah(&["cat", "webhdfs:///near", "webhdfs:///far", "--log-level", "trace"])
        .ok();
    assert_eq!(run.text(), "hiddendirect");
    assert_keeps_secret(&run, &["guest-password", "Z3Vlc3Q6"]);
    assert_keeps_secret(
        &knox("mistyped")
            .howdah(&["cat", "webhdfs:///near", "--json"])
            .fails(1, &["unauthenticated"]),
        &["mistyped"],
    );
}

/// Knows no name, and asks nobody.
struct NoNames;

impl dns::Resolve for NoNames {
    fn resolve(&self, _: dns::Name) -> dns::Resolving {
        Box::pin(async { Err("no such name".into()) })
    }
}

#[tokio::test]
async fn an_unknown_host_fails_quickly_by_name() {
    let http = HttpOptions {
        resolver: Some(Arc::new(NoNames)),
        uses_environment: false,
        ..HttpOptions::default()
    };
    for url in [
        "webhdfs://mistyped:9870/a",
        "wasb://data@mistyped.blob.core.windows.net/a",
        "abfs://data@mistyped.dfs.core.windows.net/a",
    ] {
        let (at, started) = (Location::parse(url).unwrap(), Instant::now());
        let backend: Arc<dyn Backend> = match url.starts_with("webhdfs") {
            true => Arc::new(WebHdfs::new(&at, &web_options(None, http.clone())).unwrap()),
            false => azure::connect(
                &at,
                &AzureOptions { endpoint: None, http: http.clone(), ..azure_options("azurite") },
            )
            .unwrap(),
        };
        let message = backend.status(&at).await.unwrap_err().message;
        assert!(message.contains("mistyped") && message.contains("no such name"), "{message}");
        assert!(started.elapsed() < Duration::from_secs(5));
    }
}

#[test]
fn an_append_that_is_redirected_twice_has_failed() {
    let address = mock(|head, client| match head {
        _ if head.contains("op=APPEND") => {
            reply(client, "307 Temporary Redirect\r\nlocation: /webhdfs/v1/f?op=APPEND", "")
        }
        _ => reply(client, "200 OK", FILE),
    });
    desk_for(address, "")
        .feed(&["write", "webhdfs:///f", "--action", "append"], "more")
        .fails(1, &["redirects twice"]);
}

#[test]
fn nothing_is_deleted_for_good_where_the_trash_cannot_be_asked_about() {
    let deletes = Arc::new(AtomicUsize::new(0));
    let counted = deletes.clone();
    let address = mock(move |head, client| match head {
        _ if head.contains("op=GETSERVERDEFAULTS") => reply(client, "400 Bad Request", ""),
        _ if head.contains("op=DELETE") => {
            counted.fetch_add(1, SeqCst);
            reply(client, "200 OK", r#"{"boolean":true}"#)
        }
        _ => reply(client, "200 OK", FILE),
    });
    let desk = desk_for(address, "");
    desk.howdah(&["rm", "webhdfs:///f"]).fails(1, &["whether it has a trash", "skip-trash"]);
    desk.howdah(&["rm", "-skipTrash", "webhdfs:///f"]).ok();
    assert_eq!(deletes.load(SeqCst), 1);
}

#[test]
fn words_in_a_name_are_not_taken_for_the_servers() {
    let cluster = Cluster::new();
    for name in ["not a file", "not a directory", "is non empty"] {
        let url = format!("{}{}/{name}", fact("/hadoop/webhdfs"), cluster.path);
        cluster.desk.feed(&["write", &url], name).ok();
        assert_eq!(cluster.cat(name), name.as_bytes());
    }
}
