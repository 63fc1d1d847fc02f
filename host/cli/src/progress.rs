//! The progress bar of a transfer, on a terminal.

use std::time::Duration;

use howdah_runtime::Progress;
use indicatif::{ProgressBar, ProgressStyle};

const TICK: Duration = Duration::from_millis(250);
const TEMPLATE: &str = "{wide_bar} {bytes}/{total_bytes}  {msg} files  {bytes_per_sec}  {eta} left";

/// Draws until it is dropped. A short job, or one that tells no totals, draws nothing.
pub async fn draw(bar: &ProgressBar, progress: Progress) -> std::convert::Infallible {
    if let Ok(style) = ProgressStyle::with_template(TEMPLATE) {
        bar.set_style(style);
    }
    loop {
        tokio::time::sleep(TICK).await;
        let report = progress.report();
        if report.files_total > 0 {
            bar.update(|state| {
                state.set_len(report.bytes_total);
                state.set_pos(report.bytes_done);
            });
            bar.set_message(format!("{}/{}", report.files_done, report.files_total));
        }
    }
}
