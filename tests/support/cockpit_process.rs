//! A running `loop cockpit` process, and issue titles with injection payloads.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use super::{host::TestHost, process::BackgroundProcess, wait::wait_until};

pub const INJECTION_TITLES: [&str; 5] = [
    "<script>document.title='taken'</script><img src=x onerror=\"document.title='taken'\">",
    "\"></a></bdi></ul></main><h1 id=headline>taken</h1><style>*{display:none}</style><!--",
    "{{ 7 * 7 }} {% endfor %} &lt; ` `` [click](javascript:alert(1)) ![](/pixel) @all",
    "WWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWW",
    "שלום 你好 🎉 <svg onload=alert(1)>",
];

pub struct CockpitProcess {
    pub url: String,
    _process: BackgroundProcess,
}

impl CockpitProcess {
    pub fn spawn(host: &TestHost) -> Self {
        let process = host.spawn_command("loop cockpit --port 0");
        let find_url = || {
            Some(
                process
                    .read_output()
                    .split_inclusive('\n')
                    .find(|line| line.starts_with("http://"))?
                    .strip_suffix('\n')?
                    .to_owned(),
            )
        };
        wait_until("`loop cockpit` has printed its URL", || find_url().is_some());
        Self { url: find_url().unwrap(), _process: process }
    }

    pub fn address(&self) -> &str {
        self.url.trim_start_matches("http://").trim_end_matches('/')
    }

    /// Sends `request` (such as `GET /`) with `headers`, and returns the status code and the raw response.
    pub fn send_request(&self, request: &str, headers: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(self.address()).unwrap();
        write!(stream, "{request} HTTP/1.0\r\n{headers}\r\n").unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        (response.split(' ').nth(1).unwrap().parse().unwrap(), response)
    }

    #[track_caller]
    pub fn fetch_page(&self) -> String {
        let (status, response) = self.send_request("GET /", &format!("Host: {}\r\n", self.address()));
        assert_eq!(status, 200, "{response}");
        response
    }
}
