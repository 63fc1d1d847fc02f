//! Every backend passes the conformance suite, which also gives the manual its table.

use std::path::Path;
use std::sync::Arc;

use howdah_storage::azure::{self, AzureOptions, Credential};
use howdah_storage::hadoop::{HadoopConfig, Kerberos, Proof};
use howdah_storage::hdfs::{self, HdfsOptions};
use howdah_storage::http::{HttpOptions, Identity};
use howdah_storage::webhdfs::{Authentication, WebHdfs, WebHdfsOptions};
use howdah_storage::{
    Backend, Capabilities, IDLE_TIMEOUT, Location, Trust, bucket, conformance, ftp, local, sftp,
    smb, web,
};

use super::stores::{NAMES, Store};
use super::{fact, secure, unique_name};
use crate::docs::assert_page;
use crate::support::Desk;

/// Each with the server that it is tested against.
const BACKENDS: [(&str, &str); 18] = [
    ("file", "the local disk"),
    ("hdfs", "Apache Hadoop"),
    ("hdfs with Kerberos", "Apache Hadoop, MIT KDC"),
    ("webhdfs", "Apache Hadoop"),
    ("swebhdfs with Kerberos", "Apache Hadoop, MIT KDC"),
    ("webhdfs through HttpFS", "Apache Hadoop"),
    ("wasb", "Azurite"),
    ("abfs", "a fake"),
    ("adl", "a fake"),
    ("s3", "MinIO"),
    ("gs", "MinIO behind a fake"),
    ("sftp", "OpenSSH"),
    ("ftp", "vsftpd"),
    ("ftp with MLSD", "pyftpdlib"),
    ("ftps, explicit", "vsftpd"),
    ("ftps, implicit", "vsftpd"),
    ("smb", "Samba"),
    ("https", "nginx"),
];

pub fn web_options(endpoint: Option<String>, http: HttpOptions) -> WebHdfsOptions {
    let authentication =
        Authentication::Simple { user: "hdfs".into(), may_use_ticket_cache: false };
    WebHdfsOptions {
        authentication,
        acting_as: None,
        endpoint,
        config: HadoopConfig::default(),
        http,
        swaps: Arc::default(),
    }
}

pub fn azure_options(server: &str) -> AzureOptions {
    AzureOptions {
        credential: Credential::Key(fact(&format!("/{server}/key")).into()),
        endpoint: Some(fact(&format!("/{server}/endpoint")).into()),
        user: "tester".into(),
        http: HttpOptions::default(),
    }
}

async fn connect_other(name: &str) -> (Arc<dyn Backend>, Location) {
    let store = Store::new(match name {
        "ftp with MLSD" => "ftp-mlsd",
        "ftps, explicit" => "ftps",
        "ftps, implicit" => "ftps-implicit",
        _ => NAMES.into_iter().find(|known| *known == name).unwrap(),
    });
    let (root, idle_timeout) = (Location::parse(&store.url("")).unwrap(), IDLE_TIMEOUT);
    let login = |server| {
        (fact(&format!("/{server}/user")).to_owned(), fact(&format!("/{server}/password")).into())
    };
    let trust =
        |server| Some(Trust::load(Path::new(fact(&format!("/{server}/ca_file"))), "").unwrap());
    let bucket = |server, credential| {
        let endpoint = Some(fact(&format!("/{server}/endpoint")).into());
        bucket::connect(
            &root,
            bucket::BucketOptions {
                credential,
                endpoint,
                region: None,
                http: HttpOptions::default(),
            },
        )
    };
    let backend = match store.name {
        "s3" => bucket(
            "minio",
            bucket::Credential::Keys {
                access_key: fact("/minio/access_key").into(),
                secret_key: fact("/minio/secret_key").into(),
                session_token: None,
            },
        ),
        "gs" => bucket("gcs", bucket::Credential::GoogleFile(fact("/gcs/service_account").into())),
        "sftp" => {
            let ((user, password), fingerprint) =
                (login("sftp"), Some(fact("/sftp/fingerprint").into()));
            let options = sftp::SshOptions {
                user,
                password: Some(password),
                private_keys: Vec::new(),
                passphrase: None,
                known_hosts: Vec::new(),
                fingerprint,
                idle_timeout,
            };
            sftp::connect(&root, options, Arc::default()).await
        }
        "smb" => {
            let (user, password) = login("samba");
            Ok(smb::connect(
                &root,
                smb::SmbOptions { user, password, idle_timeout },
                Arc::default(),
            ))
        }
        "https" => {
            let ((user, password), http) =
                (login("nginx"), HttpOptions { trust: trust("nginx"), ..HttpOptions::default() });
            web::connect(
                &root,
                web::WebOptions {
                    authorization: web::Authorization::Basic(user, password),
                    may_leave_host: false,
                    http,
                },
            )
        }
        ftp => {
            let (user, password) = login(if ftp == "ftp-mlsd" { "pyftpdlib" } else { "vsftpd" });
            let tls = ftp.starts_with("ftps").then_some(if ftp == "ftps" {
                ftp::Tls::Explicit
            } else {
                ftp::Tls::Implicit
            });
            ftp::connect(
                &root,
                ftp::FtpOptions { user, password, tls, trust: trust("vsftpd"), idle_timeout },
                Arc::default(),
            )
            .await
        }
    };
    (backend.unwrap(), root)
}

pub async fn connect(name: &str, desk: &Desk) -> (Arc<dyn Backend>, Location) {
    let server = match name {
        "file" => &desk.expand("@/"),
        "hdfs" => fact("/hadoop/url"),
        "fragile hdfs" => fact("/fragile_hadoop/url"),
        "fragile webhdfs" => fact("/fragile_hadoop/webhdfs"),
        "hdfs with Kerberos" => "hdfs://secure",
        "webhdfs" => fact("/hadoop/webhdfs"),
        "swebhdfs with Kerberos" => "swebhdfs://secure",
        "webhdfs through HttpFS" => fact("/httpfs/url"),
        "wasb" => "wasb://data@howdah.blob.core.windows.net",
        "abfs" => fact("/adls/abfs_url"),
        "adl" => "adl://howdah",
        _ => return connect_other(name).await,
    };
    let root = Location::parse(&format!("{server}/tmp/{}", unique_name(desk))).unwrap();
    let (mut config, mut kerberos, mut http) =
        (HadoopConfig::default(), None, HttpOptions::default());
    if name.ends_with("Kerberos") {
        config = HadoopConfig::load(Path::new(fact("/secure_hadoop/conf_dir"))).unwrap();
        kerberos = Some(
            Kerberos::log_in(None, Proof::Keytab(fact("/secure_hadoop/keytabs/hdfs").into()))
                .await
                .unwrap(),
        );
        http.trust = Some(Trust::load(Path::new(fact("/secure_hadoop/ca_file")), "").unwrap());
    }
    let backend: Arc<dyn Backend> = match root.endpoint().scheme().name() {
        "file" => Arc::new(local::LocalDisk),
        "hdfs" => {
            let options = HdfsOptions {
                user: "hdfs".into(),
                kerberos,
                acting_as: None,
                config,
                webhdfs: None,
                swaps: Arc::default(),
                http,
            };
            hdfs::connect(&root, options).await.unwrap()
        }
        "wasb" => azure::connect(&root, &azure_options("azurite")).unwrap(),
        "abfs" => azure::connect(&root, &azure_options("adls")).unwrap(),
        scheme => {
            let mut options = WebHdfsOptions { config, ..web_options(None, http) };
            if let Some(login) = kerberos {
                options.authentication = Authentication::Kerberos(login);
            } else if scheme == "adl" {
                options.endpoint = Some(fact("/adls/gen1_endpoint").into());
                options.authentication = Authentication::OAuth(Identity::ServicePrincipal {
                    tenant_id: fact("/adls/tenant_id").into(),
                    client_id: fact("/adls/client_id").into(),
                    client_secret: fact("/adls/client_secret").into(),
                    authority: Some(fact("/adls/authority").into()),
                });
            }
            Arc::new(WebHdfs::new(&root, &options).unwrap())
        }
    };
    (backend, root)
}

#[test]
fn every_backend_conforms_as_the_manual_says() {
    let _steady = secure::steady();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let check = |name: &'static str| async move {
        let desk = Desk::new();
        let (backend, root) = connect(name, &desk).await;
        conformance::run(backend.clone(), root.clone()).await;
        if backend.capabilities().folders {
            backend.delete(&root, true).await.unwrap();
        }
        backend.capabilities()
    };
    let outcomes = BACKENDS.map(|(name, _)| runtime.block_on(runtime.spawn(check(name))));
    let failed: Vec<_> = BACKENDS
        .iter()
        .zip(&outcomes)
        .filter(|(_, outcome)| outcome.is_err())
        .map(|(backend, _)| backend.0)
        .collect();
    assert!(failed.is_empty(), "{failed:?} do not conform");

    let mut page = include_str!("backends.md").to_owned();
    for ((name, server), outcome) in BACKENDS.into_iter().zip(outcomes) {
        let Capabilities {
            folders,
            exclusive_create,
            modes,
            append,
            durable_append,
            atomic_rename,
            atomic_replace,
            owners,
            times,
            extended,
            server_copy,
            trash,
        } = outcome.unwrap();
        let cells = [
            folders,
            exclusive_create,
            atomic_replace,
            atomic_rename,
            append,
            durable_append,
            modes,
            owners,
            times,
            extended,
            server_copy,
            trash,
        ];
        page += &format!(
            "| {name} | {} | {server} |\n",
            cells.map(|can| if can { "yes" } else { "no" }).join(" | ")
        );
    }
    assert_page("docs/backends.md", &page);
}
