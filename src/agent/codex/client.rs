//! The JSON-RPC client of `codex app-server`: one JSON object per line on its stdin and stdout.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{failure::Failure, server::Server};

const RESPONSE_TIMEOUT: Duration = Duration::from_secs(60);
/// Maximum wait for the server to exit after its stdin is closed.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
const METHOD_NOT_FOUND: i32 = -32601;

pub struct Notification {
    pub method: String,
    pub params: Value,
}

pub struct Client<'a> {
    server: &'a Server,
    last_request_id: u64,
    notifications: VecDeque<Notification>,
}

impl<'a> Client<'a> {
    pub fn connect(server: &'a Server) -> Result<Self, Failure> {
        let mut client = Self { server, last_request_id: 0, notifications: VecDeque::new() };
        // The methods for execution environments are experimental.
        let params = json!({
            "clientInfo": { "name": "loop-tick", "version": env!("CARGO_PKG_VERSION") },
            "capabilities": { "experimentalApi": true },
        });
        client.call_method("initialize", params)?;
        server.control.write_json(&json!({ "method": "initialized" }));
        Ok(client)
    }

    /// Sends a request without waiting for its response, and returns its id.
    pub fn send_request(&mut self, method: &str, params: Value) -> u64 {
        self.last_request_id += 1;
        self.server.control.write_json(&json!({ "id": self.last_request_id, "method": method, "params": params }));
        self.last_request_id
    }

    /// Returns the response's result, or the message of its error.
    pub fn try_call_method(&mut self, method: &str, params: Value) -> Result<Result<Value, String>, Failure> {
        let (id, deadline) = (self.send_request(method, params), Instant::now() + RESPONSE_TIMEOUT);
        while let Some(timeout) = deadline.checked_duration_since(Instant::now()) {
            if let Some(mut response) = self.receive_message(timeout)?.filter(|response| response["id"] == id) {
                return Ok(match response.get("error") {
                    Some(error) => Err(error["message"].as_str().unwrap_or_default().into()),
                    None => Ok(response["result"].take()),
                });
            }
        }
        Err(Failure::unavailable(format!("Codex did not answer {method} in {} seconds", RESPONSE_TIMEOUT.as_secs())))
    }

    /// Returns the response's result. An error response means that Codex is unavailable.
    pub fn call_method(&mut self, method: &str, params: Value) -> Result<Value, Failure> {
        self.try_call_method(method, params)?
            .map_err(|message| Failure::unavailable(format!("Codex rejected {method}: {message}")))
    }

    /// Returns the next notification, or `None` if another message or no message arrives within `timeout`.
    pub fn receive_notification(&mut self, timeout: Duration) -> Result<Option<Notification>, Failure> {
        if self.notifications.is_empty() {
            self.receive_message(timeout)?;
        }
        Ok(self.notifications.pop_front())
    }

    /// Closes the server's stdin, which makes it exit, and returns the remaining notifications.
    pub fn close_connection(&mut self) -> Vec<Notification> {
        self.server.control.close_stdin();
        let deadline = Instant::now() + EXIT_TIMEOUT;
        while deadline
            .checked_duration_since(Instant::now())
            .is_some_and(|timeout| self.receive_message(timeout).is_ok())
        {}
        self.notifications.drain(..).collect()
    }

    /// Reads one message. Returns it if it is a response, and queues it if it is a notification.
    fn receive_message(&mut self, timeout: Duration) -> Result<Option<Value>, Failure> {
        let line = self.server.receive_line(timeout)?;
        let Some(mut message) = line.and_then(|line| serde_json::from_str(&line).ok()).filter(Value::is_object) else {
            return Ok(None);
        };
        let Some(method) = message["method"].as_str().map(String::from) else { return Ok(Some(message)) };
        match message.get("id") {
            // The server would wait indefinitely for an approval or for user input.
            Some(id) => self.server.control.write_json(&json!({
                "id": id,
                "error": { "code": METHOD_NOT_FOUND, "message": "no user is present to answer this request" },
            })),
            None => self.notifications.push_back(Notification { method, params: message["params"].take() }),
        }
        Ok(None)
    }
}
