//! Progress on standard error: a bar on a terminal, and elsewhere a line now and then while a stage lasts.

use std::io::{IsTerminal as _, Write as _};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle, WeakProgressBar};
use ledgerlift::{Progress, Unit};

/// Each pause between two lines is twice the one before, from the first to the longest.
const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const TICK: Duration = Duration::from_millis(500);

pub struct Bar(ProgressBar);

impl Bar {
    pub fn new(is_wanted: bool) -> Self {
        let target = if is_wanted { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
        let bar = ProgressBar::with_draw_target(None, target);
        if is_wanted && !std::io::stderr().is_terminal() {
            let watched = bar.downgrade();
            // Without this thread the job runs as well, in silence.
            let _ = std::thread::Builder::new().spawn(move || print_lines(&watched));
        }
        Bar(bar)
    }

    /// Hides the bar until the next stage begins.
    pub fn clear(&self) {
        self.0.finish_and_clear();
    }
}

/// Runs for as long as the bar exists. Silence is counted across stages, so that many short ones get a line too.
fn print_lines(watched: &WeakProgressBar) {
    let (mut silence, mut pause) = (Duration::ZERO, FIRST_PAUSE);
    while let Some(bar) = watched.upgrade() {
        silence += TICK;
        if silence >= pause && !bar.is_finished() {
            let stage = Some(bar.message()).filter(|stage| !stage.is_empty()).unwrap_or_else(|| "starting".into());
            let percent = (u128::from(bar.position()) * 100).checked_div(bar.length().unwrap_or(0).into());
            let done = percent.map_or(String::new(), |percent| format!(", {}% done", percent.min(100)));
            let is_paced = bar.position() > 0 && bar.length() > Some(bar.position());
            let left = if is_paced { format!(", about {} s left", bar.eta().as_secs()) } else { String::new() };
            // A failure to write to standard error has nowhere to be reported.
            let _ = writeln!(std::io::stderr(), "still {stage}: {} s{done}{left}", bar.elapsed().as_secs());
            (silence, pause) = (Duration::ZERO, (pause * 2).min(LONGEST_PAUSE));
        }
        drop(bar);
        std::thread::sleep(TICK);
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
        // The estimate of the pace starts afresh only once it has seen the position fall.
        self.0.tick();
    }

    fn advance(&self, amount: u64) {
        self.0.inc(amount);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_stage_has_a_time_left_from_its_first_step() {
        let bar = Bar::new(false);
        for (total, step) in [(500, 500), (1_000_000, 1)] {
            bar.begin("waiting", total, Unit::Items);
            std::thread::sleep(Duration::from_millis(10));
            bar.advance(step);
        }
        assert!(bar.0.eta() > Duration::from_secs(1_000), "{:?} for a million steps of 10 ms", bar.0.eta());
    }
}
