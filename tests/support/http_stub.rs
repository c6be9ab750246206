//! An HTTP server on loopback that records requests and answers each with the same status.

use tokio::runtime::Runtime;
use wiremock::{Mock, MockServer, Request, ResponseTemplate, matchers};

pub struct HttpStub {
    server: MockServer,
    runtime: Runtime,
}

impl HttpStub {
    pub fn start(status: u16) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let server = runtime.block_on(MockServer::builder().start());
        runtime.block_on(Mock::given(matchers::any()).respond_with(ResponseTemplate::new(status)).mount(&server));
        Self { server, runtime }
    }

    pub fn get_url(&self) -> String {
        self.server.uri()
    }

    pub fn list_requests(&self) -> Vec<Request> {
        self.runtime.block_on(self.server.received_requests()).unwrap()
    }
}
