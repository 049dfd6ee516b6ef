//! A progress bar on standard error, if that is a terminal.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use ledgerlift::{Progress, Unit};

pub struct Bar(ProgressBar);

impl Bar {
    pub fn new(is_wanted: bool) -> Self {
        let target = if is_wanted { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
        Bar(ProgressBar::with_draw_target(None, target))
    }

    /// Hides the bar until the next stage begins.
    pub fn clear(&self) {
        self.0.finish_and_clear();
    }
}

impl Progress for Bar {
    fn begin(&self, stage: &str, total: u64, unit: Unit) {
        let figures = match unit {
            Unit::Bytes => "{bytes}/{total_bytes} {bytes_per_sec}",
            Unit::Items => "{human_pos}/{human_len} {per_sec:0}",
            _ => "{percent}%",
        };
        if let Ok(style) = ProgressStyle::with_template(&format!("{{msg}} [{{wide_bar}}] {figures}, {{eta}} left")) {
            self.0.set_style(style.progress_chars("=> "));
        }
        self.0.set_message(super::text::escape(stage).into_owned());
        self.0.set_length(total);
        self.0.reset();
    }

    fn advance(&self, amount: u64) {
        self.0.inc(amount);
    }
}
