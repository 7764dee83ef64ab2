//! Running a command to its end.

use std::process::Command;

/// Runs a [`Command`] and captures what it prints.
pub trait Run {
    /// Standard output if the command succeeds; otherwise the command line and all that it printed.
    fn try_run(&mut self) -> Result<String, String>;

    /// Standard output of a command that must succeed.
    #[track_caller]
    fn run(&mut self) -> String {
        match self.try_run() {
            Ok(output) => output,
            Err(report) => panic!("{report}"),
        }
    }
}

impl Run for Command {
    fn try_run(&mut self) -> Result<String, String> {
        let words: Vec<_> = [self.get_program()].into_iter().chain(self.get_args()).collect();
        let line = words.join(" ".as_ref()).to_string_lossy().into_owned();
        let output = self.output().map_err(|error| format!("cannot run {line}: {error}"))?;
        let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
        if output.status.success() {
            return Ok(stdout);
        }
        Err(format!("{line}: {}\n{stdout}{}", output.status, String::from_utf8_lossy(&output.stderr)))
    }
}
