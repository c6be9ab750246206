//! The cockpit in headless Chromium, on `github-sim`.

mod browser;

use browser::Browser;
use serde_json::json;

use crate::support::{
    cockpit_process::{CockpitProcess, INJECTION_TITLES},
    github_simulator::GitHubSimulator,
    host::TestHost,
};

/// Creates one issue with no attempts left, one in progress, one awaiting review, and a queue with injection payloads
/// as titles.
fn create_populated_host(sim: &GitHubSimulator) -> TestHost {
    let host = sim.create_host();
    host.write_config("[budget]\nper_issue_attempts = 1\ndaily_usd = 50\nper_run_usd = 10");
    for title in INJECTION_TITLES.iter().cycle().take(15) {
        sim.queue_issue(title, "");
    }
    sim.call_control_api(
        "seed",
        json!({ "pulls": [{ "branch": "loop/issue-3", "title": "Three", "body": "Closes #3" }] }),
    );
    let five_hour = json!({ "used_percentage": 40, "resets_at": chrono::Utc::now().timestamp() + 7_200 });
    host.run_with_stdin(
        "loop statusline",
        json!({ "session_id": "one", "rate_limits": { "five_hour": five_hour } }).to_string(),
    );
    for command_line in
        ["loop arm", "loop-tick --no-dispatch", "loop finish 1 --failed --cost-usd 2", "loop-tick --no-dispatch"]
    {
        host.run(command_line).assert_success();
    }
    host
}

#[test]
fn titles_are_escaped_and_page_is_accessible_at_every_width() {
    let sim = GitHubSimulator::start();
    let host = create_populated_host(&sim);
    host.run("loop cockpit --out page.html").assert_success();
    let (cockpit, browser) = (CockpitProcess::spawn(&host), Browser::start());
    let file = url::Url::from_file_path(host.project_directory().join("page.html")).unwrap();

    for (url, script_count) in [(cockpit.url.as_str(), 1), (file.as_str(), 0)] {
        browser.open_url(url);
        browser.evaluate("document.querySelector('#more-queue').open = true");

        assert_eq!(browser.evaluate("document.title"), "(2) acme/widgets · loop-tick");
        assert_eq!(browser.evaluate("document.querySelector('h2').textContent"), "2 things need you");
        let titles = browser.evaluate("[...document.querySelectorAll('bdi')].map((it) => it.textContent).sort()");
        let mut expected_titles = INJECTION_TITLES.repeat(3);
        expected_titles.sort();
        assert_eq!(titles, json!(expected_titles));
        let element_counts_script =
            "['script', 'img', 'h1', 'style', 'bdi *'].map((it) => document.querySelectorAll(it).length)";
        assert_eq!(browser.evaluate(element_counts_script), json!([script_count, 0, 1, 1, 0]));
        let external_link_count_script =
            format!("[...document.links].filter((it) => !it.href.startsWith('{}/acme/widgets')).length", sim.url);
        assert_eq!(browser.evaluate(&external_link_count_script), 0);
        let loaded_resources_script =
            "performance.getEntriesByType('resource').map((it) => it.name).filter((it) => it != location.href)";
        assert_eq!(browser.evaluate(loaded_resources_script), json!([]));

        let backgrounds = ["light", "dark"].map(|scheme| {
            for width in [320, 768, 1280] {
                browser.emulate_screen(width, scheme);
                assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true, "{width}");
            }
            assert_eq!(browser.evaluate(include_str!("low-contrast-text.js")), json!([]), "{scheme}");
            browser.evaluate("getComputedStyle(document.body).backgroundColor")
        });
        assert_ne!(backgrounds[0], backgrounds[1]);

        let tree = browser.send_devtools_command("Accessibility.getFullAXTree", json!({}));
        let nodes = tree["nodes"].as_array().unwrap();
        for role in ["link", "image", "heading"] {
            let names: Vec<_> =
                nodes.iter().filter(|node| node["role"]["value"] == role).map(|node| &node["name"]["value"]).collect();
            assert!(!names.is_empty() && names.iter().all(|name| **name != ""), "{role}: {names:?}");
        }
        assert_eq!(browser.take_console_log(), json!([]));

        // The Content Security Policy must block scripts even if a title were rendered as markup.
        browser.evaluate("document.body.insertAdjacentHTML('beforeend', '<p id=slip onclick=\"window.taken = 1\">')");
        assert_eq!(browser.evaluate("document.querySelector('#slip').click(), 'taken' in window"), false);
        assert!(browser.take_console_log().to_string().contains("Content Security Policy"));
    }
}

#[test]
fn page_refreshes_preserves_focus_and_reports_refresh_failure() {
    let sim = GitHubSimulator::start();
    let host = create_populated_host(&sim);
    let (cockpit, browser) = (CockpitProcess::spawn(&host), Browser::start());
    browser.open_url(&cockpit.url);
    browser
        .evaluate("document.querySelector('#more-queue').open = true, document.querySelector('#more-queue a').focus()");
    let focused = browser.evaluate("document.activeElement.href");

    sim.queue_issue("A late arrival", "");
    host.run("loop retry 1").assert_success();

    browser.wait_until("document.body.innerText.includes('A late arrival')");
    assert_eq!(browser.evaluate("document.title"), "(1) acme/widgets · loop-tick");
    assert_eq!(browser.evaluate("document.activeElement.href"), focused);
    assert_eq!(browser.take_console_log(), json!([]));

    drop(cockpit);
    browser.wait_until("document.body.innerText.includes('no longer current')");
    assert_eq!(browser.evaluate("document.body.innerText.includes('A late arrival')"), true);
}
