//! The process supervisor and its reaper, without an agent.

use std::{collections::BTreeMap, ffi::OsString, path::Path, process::Command, time::Duration};

use loop_tick::process::{
    CancellationToken, OutputHandler, OutputStream, ProcessControl, ProcessExit, ProcessSpec, TerminationReason,
    reaper::EXIT_SPAWN_FAILED, run_supervised, unsupervised::run_with_timeout,
};

#[derive(Default)]
struct Recorder {
    stdout: String,
    stderr: String,
    cancellation: CancellationToken,
    control: Option<ProcessControl>,
}

impl OutputHandler for Recorder {
    type StopReason = ();

    fn handle_lines(&mut self, stream: OutputStream, lines: &[u8]) {
        let text = if stream == OutputStream::Stdout { &mut self.stdout } else { &mut self.stderr };
        text.push_str(str::from_utf8(lines).unwrap());
        if lines == b"cancel\n" {
            self.cancellation.cancel();
        }
        if let Some(control) = self.control.as_ref().filter(|_| lines == b"request\n") {
            control.write_json(&"response\0".into());
            control.close_stdin();
            control.write_json(&"after close".into());
        }
        if let Some(control) = self.control.as_ref().filter(|_| lines == b"orphaned\n") {
            control.terminate_orphans();
            control.close_stdin();
        }
        if let Some(control) = self.control.as_ref().filter(|_| lines == b"spawned\n") {
            control.terminate_new_processes();
            control.close_stdin();
        }
        if let Some(control) = self.control.as_ref().filter(|_| lines == b"started\n") {
            control.write_json(&"continue".into());
        }
    }

    fn process_control(&self) -> Option<ProcessControl> {
        self.control.clone()
    }

    fn should_terminate(&mut self, _idle_duration: Duration) -> Option<()> {
        self.stdout.contains("stop").then_some(())
    }
}

fn run_program(argv: &[&str], recorder: &mut Recorder) -> ProcessExit<TerminationReason<()>> {
    let directory = tempfile::tempdir().unwrap();
    let stdin_file = directory.path().join("input");
    std::fs::write(&stdin_file, "first\nunterminated").unwrap();
    let spec = ProcessSpec {
        reaper_binary: Path::new(env!("CARGO_BIN_EXE_loop")),
        argv: &argv.iter().map(OsString::from).collect::<Vec<_>>(),
        environment: &BTreeMap::from([
            ("PATH".into(), "/usr/bin:/bin".into()),
            ("HOME".into(), directory.path().into()),
        ]),
        directory: directory.path(),
        stdin_file: &stdin_file,
        timeout: Duration::from_secs(120),
    };
    run_supervised(&spec, &recorder.cancellation.clone(), recorder).unwrap()
}

#[test]
fn streams_are_forwarded_separately_with_exit_code() {
    let mut recorder = Recorder::default();
    let exit = run_program(&["sh", "-c", "cat; echo error >&2; exit 3"], &mut recorder);
    assert_eq!(exit, ProcessExit { code: Some(3), termination_reason: None });
    assert_eq!((recorder.stdout.as_str(), recorder.stderr.as_str()), ("first\nunterminated\n", "error\n"));
}

#[test]
fn terminated_process_receives_sigint_and_its_last_output_is_forwarded() {
    for (line, reason) in [("stop", TerminationReason::Requested(())), ("cancel", TerminationReason::Cancelled)] {
        let script = format!("trap 'echo saved; exit 0' INT; echo {line}; while :; do sleep 0.1; done");
        let mut recorder = Recorder::default();
        let exit = run_program(&["sh", "-c", &script], &mut recorder);
        assert_eq!(exit, ProcessExit { code: Some(0), termination_reason: Some(reason) });
        assert_eq!(recorder.stdout, format!("{line}\nsaved\n"));
    }
}

#[test]
fn stdin_pipe_follows_the_input_file_and_closing_it_does_not_terminate_the_process() {
    let mut recorder = Recorder { control: Some(ProcessControl::default()), ..Default::default() };
    let exit = run_program(&["sh", "-c", "echo request; cat >&2; sleep 0.3; exit 3"], &mut recorder);
    assert_eq!(exit, ProcessExit { code: Some(3), termination_reason: None });
    assert_eq!(recorder.stderr, "first\nunterminated\"response\\u0000\"\n");
}

#[test]
fn stdin_pipe_delivers_a_message_larger_than_the_pipe_buffer() {
    let control = ProcessControl::default();
    control.write_json(&"x".repeat(1 << 20).into());
    control.close_stdin();
    let mut recorder = Recorder { control: Some(control), ..Default::default() };
    run_program(&["cat"], &mut recorder);
    assert!(recorder.stdout == format!("first\nunterminated\"{}\"\n", "x".repeat(1 << 20)));
}

#[test]
fn process_that_does_not_read_its_stdin_pipe_is_terminated_on_request() {
    let control = ProcessControl::default();
    control.write_json(&"x".repeat(1 << 20).into());
    let mut recorder = Recorder { control: Some(control), ..Default::default() };
    let exit = run_program(&["sh", "-c", "sleep 0.3; echo stop; sleep 60; echo survived"], &mut recorder);
    assert_eq!(exit.termination_reason, Some(TerminationReason::Requested(())));
    assert_eq!(recorder.stdout, "stop\n");
}

#[test]
fn terminate_orphans_spares_the_program_and_its_descendants() {
    let script = r#"echo started; read -r line; read -r line
        sleep 600 & child=$!
        orphan=$(sleep 600 >/dev/null & echo $!)
        echo orphaned; cat
        kill -0 $child && echo child is alive
        case $(ps -o stat= -p $orphan) in ""|Z*) ;; *) echo orphan is alive ;; esac"#;
    let mut recorder = Recorder { control: Some(ProcessControl::default()), ..Default::default() };
    let exit = run_program(&["sh", "-c", script], &mut recorder);
    assert_eq!(exit, ProcessExit { code: Some(0), termination_reason: None });
    assert_eq!((recorder.stdout.as_str(), recorder.stderr.as_str()), ("started\norphaned\nchild is alive\n", ""));
}

#[test]
fn terminate_new_processes_spares_only_the_program() {
    let script = "echo started; read -r line; read -r line; sleep 600 & echo spawned; read -r line; wait $!";
    let mut recorder = Recorder { control: Some(ProcessControl::default()), ..Default::default() };
    let exit = run_program(&["sh", "-c", script], &mut recorder);
    assert_eq!(exit, ProcessExit { code: Some(128 + 15), termination_reason: None });
}

#[test]
fn cancelled_token_starts_no_process() {
    let mut recorder = Recorder::default();
    recorder.cancellation.cancel();
    let exit = run_program(&["echo", "started"], &mut recorder);
    assert_eq!(exit, ProcessExit { code: None, termination_reason: Some(TerminationReason::Cancelled) });
    assert_eq!(recorder.stdout, "");
}

#[test]
fn missing_program_is_named_on_stderr() {
    let mut recorder = Recorder::default();
    let exit = run_program(&["no-such-program"], &mut recorder);
    assert_eq!(exit, ProcessExit { code: Some(EXIT_SPAWN_FAILED), termination_reason: None });
    assert!(recorder.stderr.starts_with("cannot start no-such-program: "), "{}", recorder.stderr);
}

#[test]
fn unsupervised_process_is_killed_after_timeout() {
    let mut command = Command::new("/bin/sleep");
    command.arg("600").env_clear();
    let error = run_with_timeout(command, Duration::ZERO).unwrap_err();
    assert_eq!(error.to_string(), "/bin/sleep timed out after 0 seconds");
}

#[test]
fn timeout_terminates_descendants_that_hold_the_output_pipe() {
    use std::{io::Read, process::Stdio};

    let (mut reader, writer) = std::io::pipe().unwrap();
    let spawn_result =
        Command::new("sh").args(["-c", "sleep 600 & echo >&2; wait"]).stdout(Stdio::piped()).stderr(writer).spawn();
    reader.read_exact(&mut [0]).unwrap();

    let result = loop_tick::process::unsupervised::wait_with_timeout(spawn_result.unwrap(), Vec::new(), Duration::ZERO);

    assert_eq!(result.unwrap_err().kind(), std::io::ErrorKind::TimedOut);
    // The pipe closes only when both processes have ended.
    assert_eq!(reader.read(&mut [0]).unwrap(), 0);
}
