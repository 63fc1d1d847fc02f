//! Unpacks a ZIP for a tenant that may only read it and make new files.
//!
//! usage: embed ARCHIVE FOLDER

use howdah_runtime::{Event, GrantConfig, Host, Location, Pipeline, Step, Verb, blocking};
use howdah_runtime::{StoreConfig, TenantConfig};
use serde_json::json;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let url =
        |position| Location::local(std::env::args().nth(position).unwrap_or_default().as_ref());
    let (archive, folder) = (url(1)?.to_string(), url(2)?.to_string());
    let grants = vec![
        GrantConfig::allow("zip-reader", &[Verb::Read], &archive),
        GrantConfig::allow("writer", &[Verb::Create], &format!("{folder}/**")),
    ];
    let host = Host::builder()
        .store("disk", StoreConfig { url: "file:///".into(), ..Default::default() })
        .tenant("acme", TenantConfig { stores: vec!["disk".into()], grants, ..Default::default() });
    let host = blocking::Host::new(host.build()?)?;

    let pipeline = Pipeline::of([
        Step::new("zip-reader", json!({ "file": archive })),
        Step::new("writer", json!({ "directory": folder, "output-for-each-file": true })),
    ]);
    for event in host.start(host.job(pipeline).tenant(Some("acme")))? {
        match event {
            Event::Message { header, .. } => println!("wrote {}", header["filename"]),
            Event::End(Err(failure)) => return Err(failure.to_string().into()),
            _ => {}
        }
    }
    Ok(())
}
