//! Pipelines in one warm host.

use std::time::Instant;

use howdah_runtime::{Config, Host, Pipeline, blocking};

/// Each line of standard input is `run`, a tab and a pipeline. Its answer is the seconds that the
/// job took, and the count of its outputs.
pub fn answer_requests() {
    let host = blocking::Host::new(Host::new(Config::default()).unwrap()).unwrap();
    for line in std::io::stdin().lines() {
        let (line, started) = (line.unwrap(), Instant::now());
        let pipeline = Pipeline::parse("the request", line.strip_prefix("run\t").unwrap()).unwrap();
        let (outputs, _) = host.run(host.job(pipeline)).unwrap();
        println!("{} {}", started.elapsed().as_secs_f64(), outputs.len());
    }
}
