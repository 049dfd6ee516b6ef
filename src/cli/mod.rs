//! Arguments, progress, printing and exit codes. One file per command; nothing outside this folder prints.

mod access;
mod arguments;
mod cat;
mod check;
mod console;
mod convert;
mod diff;
mod differences;
mod explain;
mod export;
mod generate_docs;
mod inspect;
mod json_list;
mod move_cluster;
mod progress;
mod releases;
mod relocate;
mod repair;
mod replay;
mod summary;
mod text;
mod typed_secrets;
mod verify;

use std::io::Write;
use std::num::NonZeroUsize;

use clap::{Parser, Subcommand};
use ledgerlift::{Error, Verdict};

use self::console::Console;
use self::typed_secrets::TypedSecrets;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Clean = 0,
    Failed = 1,
    Usage = 2,
    /// Done, with differences, blockers or salvaged gaps.
    Findings = 3,
}

impl Exit {
    fn findings_if(found: bool) -> Self {
        if found { Exit::Findings } else { Exit::Clean }
    }

    fn for_verdict(verdict: Verdict) -> Self {
        Exit::findings_if(verdict == Verdict::Incomplete)
    }
}

impl From<Exit> for std::process::ExitCode {
    fn from(exit: Exit) -> Self {
        (exit as u8).into()
    }
}

const AFTER_HELP: &str = "\
Exit codes: 0 done and clean, 1 failed, 2 wrong usage, 3 done with differences, blockers or salvaged gaps.

Example:
  ledgerlift convert bookie0 bookie1 bookie2 zookeeper -o replay.avro --to 2.8";

/// Moves Apache Pulsar's topic-level policies between releases and clusters, straight from BookKeeper's files.
#[derive(Parser)]
#[command(name = "ledgerlift", version, after_help = AFTER_HELP, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as one JSON object
    #[arg(long, global = true, help_heading = "General")]
    json: bool,
    /// Show no progress, summary or notes; warnings and errors remain
    #[arg(short, long, global = true, help_heading = "General")]
    quiet: bool,
    /// Worker threads [default: one per core]
    #[arg(long, global = true, value_name = "N", help_heading = "General", value_parser = arguments::threads)]
    threads: Option<NonZeroUsize>,
}

#[derive(Subcommand)]
enum Command {
    Convert(convert::Args),
    Inspect(inspect::Args),
    Cat(cat::Args),
    Explain(explain::Args),
    Check(check::Args),
    Diff(diff::Args),
    Export(export::Args),
    Move(move_cluster::Args),
    Replay(replay::Args),
    Verify(verify::Args),
    Repair(repair::Args),
    Relocate(relocate::Args),
    Releases(releases::Args),
    #[command(hide = true)]
    GenerateDocs(generate_docs::Args),
}

pub fn main() -> Exit {
    let secrets = TypedSecrets::among(std::env::args_os());
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if secrets.is_empty() || !error.use_stderr() => error.exit(),
        Err(error) => {
            // A failure to write to standard error has nowhere to be reported.
            let _ = std::io::stderr().write_all(secrets.hide(&error.to_string()).as_bytes());
            return Exit::Usage;
        }
    };
    ledgerlift::exit_if_input_shrinks();
    let console = Console::new(cli.json, cli.quiet, secrets);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(cli.threads.map_or(0, NonZeroUsize::get)).build_global();
    let result =
        pool.map_err(|error| Error::Usage(format!("cannot start the worker threads: {error}. Try a lower --threads")));
    result.and_then(|()| run(cli.command, &console)).unwrap_or_else(|error| console.fail(&error))
}

fn run(command: Command, console: &Console) -> Result<Exit, Error> {
    match command {
        Command::Convert(args) => args.run(console),
        Command::Inspect(args) => args.run(console),
        Command::Cat(args) => args.run(console),
        Command::Explain(args) => args.run(console),
        Command::Check(args) => args.run(console),
        Command::Diff(args) => args.run(console),
        Command::Export(args) => args.run(console),
        Command::Move(args) => args.run(console),
        Command::Replay(args) => args.run(console),
        Command::Verify(args) => args.run(console),
        Command::Repair(args) => args.run(console),
        Command::Relocate(args) => args.run(console),
        Command::Releases(args) => args.run(console),
        Command::GenerateDocs(args) => args.run(),
    }
}
