//! Runs one workflow job on a new host. `run` steps execute unchanged; the three official GitHub actions are emulated.

use std::{fs, path::Path};

use serde_json::{Value, json};

use super::expression::{as_text, evaluate_condition, interpolate, interpolate_map, parse_yaml};
use crate::support::host::TestHost;

pub struct WorkflowRunner<'a> {
    pub host: TestHost,
    pub context: Value,
    pub artifacts: &'a Path,
    /// Has a copy of the latest artifact of each name, from all workflow runs.
    pub archive: &'a Path,
    pub log: String,
    pub has_failed: bool,
}

/// Parses the `name=value` lines that a step wrote to `file`.
fn read_key_values(file: &Path) -> serde_json::Map<String, Value> {
    let parse_line = |line: &str| line.split_once('=').map(|(name, value)| (name.into(), value.into())).unwrap();
    fs::read_to_string(file).unwrap().lines().map(parse_line).collect()
}

impl WorkflowRunner<'_> {
    pub fn set_variables(&mut self, variables: &Value) {
        interpolate_map(variables, &self.context)
            .iter()
            .for_each(|(name, value)| self.host.set_env(name, as_text(value)));
    }

    pub fn run_steps(&mut self, steps: &Value) {
        for step in steps.as_array().unwrap() {
            let mut result = json!({ "outcome": "skipped" });
            if evaluate_condition(&step["if"], &self.context, self.has_failed) {
                let output = self.host.write_file("../output", "");
                self.host.set_env("GITHUB_OUTPUT", &output);
                let succeeded = if step["run"].is_null() { self.run_action(step) } else { self.run_script(step) };
                self.has_failed |= !succeeded && step["continue-on-error"] != true;
                result = json!({ "outcome": if succeeded { "success" } else { "failure" }, "outputs": read_key_values(&output) });
            }
            self.context["steps"][as_text(&step["id"])] = result;
        }
    }

    fn run_script(&mut self, step: &Value) -> bool {
        let script = self.host.write_file("../step.sh", interpolate(&step["run"], &self.context));
        let [path, env] = ["../path", "../env"].map(|name| self.host.write_file(name, ""));
        let mut command = self.host.build_command("bash --noprofile --norc -eo pipefail");
        command.arg(script).env("GITHUB_PATH", &path).env("GITHUB_ENV", &env);
        command.envs(interpolate_map(&step["env"], &self.context).iter().map(|(name, value)| (name, as_text(value))));
        let output = command.output().unwrap();
        self.log += &String::from_utf8_lossy(&[output.stdout, output.stderr].concat());
        self.set_variables(&read_key_values(&env).into());
        for directory in fs::read_to_string(path).unwrap().lines() {
            let previous_path = self.host.run("printenv PATH").stdout;
            self.host.set_env("PATH", format!("{directory}:{}", previous_path.trim_end()));
        }
        output.status.success()
    }

    fn run_action(&mut self, step: &Value) -> bool {
        let inputs = Value::from(interpolate_map(&step["with"], &self.context));
        let (artifact, path) = (self.artifacts.join(as_text(&inputs["name"])), as_text(&inputs["path"]));
        let (artifact, archive) = (artifact.display(), self.archive.display());
        let script = match step["uses"].as_str().unwrap().split('@').next().unwrap() {
            "actions/checkout" => {
                assert_eq!(inputs["persist-credentials"], "false");
                let depth = if inputs["fetch-depth"] == "0" { "" } else { "--depth 1" };
                let auth_option = "-c 'http.extraHeader=Authorization: Bearer ${{ github.token }}'";
                let branch = as_text(&inputs["ref"]);
                format!("git {auth_option} clone -q {depth} -b {branch} $GITHUB_SERVER_URL/$GITHUB_REPOSITORY .")
            }
            "actions/upload-artifact" => format!(
                "if [ -d {path} ]; then mkdir {artifact}; cp -R {path}/. {artifact}; cp -R {artifact} {archive}; \
                 elif [ -e {path} ]; then mkdir {artifact}; cp {path} {artifact}; fi"
            ),
            "actions/download-artifact" if !inputs["run-id"].is_null() => {
                assert!(inputs["run-id"] == "77" && inputs["github-token"].is_string(), "{inputs}");
                format!("cp -R {archive}/{} {path}", as_text(&inputs["name"]))
            }
            "actions/download-artifact" => format!("cp -R {artifact} {path}"),
            local if local.starts_with("./") => {
                return self.run_composite_action(&self.host.project_directory().join(local), &inputs);
            }
            _ => {
                let action_directory = Path::new(env!("CARGO_MANIFEST_DIR")).join(".github/actions/loop-tick");
                assert!(as_text(&step["uses"]).contains("/.github/actions/loop-tick@"), "{step}");
                return self.run_composite_action(&action_directory, &inputs);
            }
        };
        self.run_script(&json!({ "run": script }))
    }

    fn run_composite_action(&mut self, directory: &Path, inputs: &Value) -> bool {
        let action = parse_yaml(&fs::read_to_string(directory.join("action.yml")).unwrap());
        assert!(inputs.as_object().unwrap().keys().all(|name| action["inputs"].get(name).is_some()), "{inputs}");
        for (name, input) in action["inputs"].as_object().unwrap() {
            self.context["inputs"][name] =
                interpolate(inputs.get(name).unwrap_or(&input["default"]), &self.context).into();
        }
        action["runs"]["steps"].as_array().unwrap().iter().all(|step| self.run_script(step))
    }
}
