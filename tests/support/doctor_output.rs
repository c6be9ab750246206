//! Assertions on the findings of `loop doctor`.

use super::host::TestHost;

/// The findings of `loop doctor`, one per line: `name level: message -> remedy`.
pub struct DoctorOutput(pub String);

impl DoctorOutput {
    #[track_caller]
    pub fn run_doctor(host: &TestHost, options: &str) -> Self {
        let output = host.run(&format!("loop doctor --json {options}"));
        let report = output.parse_json();
        assert_eq!(output.exit_code, Some(i32::from(report["ok"] == false)));
        let lines = report["findings"].as_array().unwrap().iter().map(|finding| {
            let [name, level, message, remedy] =
                ["name", "level", "found", "fix"].map(|key| finding[key].as_str().unwrap_or(""));
            assert_eq!(level == "pass", remedy.is_empty(), "{finding}");
            format!("{name} {level}: {message} -> {remedy}\n")
        });
        Self(lines.collect())
    }

    #[track_caller]
    pub fn assert_finding(&self, name_and_level: &str, text: &str) -> &Self {
        let is_match = |line: &str| line.starts_with(&format!("{name_and_level}:")) && line.contains(text);
        assert!(self.0.lines().any(is_match), "no finding {name_and_level:?} containing {text:?} in:\n{}", self.0);
        self
    }

    #[track_caller]
    pub fn assert_absent(&self, text: &str) -> &Self {
        assert!(!self.0.contains(text), "unexpected {text:?} in:\n{}", self.0);
        self
    }

    #[track_caller]
    pub fn assert_no_blockers(&self) -> &Self {
        self.assert_absent(" needs-human:")
    }
}
