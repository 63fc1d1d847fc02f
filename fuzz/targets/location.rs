//! URLs, and paths from them.
#![no_main]

use howdah_storage::Location;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (url, path) = text.split_once('\n').unwrap_or((text, ""));
    let Ok(folder) = Location::parse(url) else { return };
    for at in [Ok(folder.clone()), folder.resolve(path), folder.child(path)].into_iter().flatten() {
        assert!(at.path().starts_with('/') && !at.path().contains("//"));
        assert!(at.names().all(|name| name != "." && name != ".."));
        assert_eq!(Location::parse(&at.to_string()).expect("it was written down"), at);
    }
    if let Ok(inside) = howdah_sdk::files::relative_path(path)
        && let Ok(at) = folder.resolve(&inside)
    {
        assert!(folder.contains(&at) && at != folder);
    }
});
