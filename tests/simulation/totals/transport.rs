//! Injects faults, races and kills into the requests of one process.

use std::rc::Rc;

use anyhow::{anyhow, bail};
use http::{Request, Response};
use loop_tick::{github::Transport, tick::Tick};

use super::{Location, World};
use crate::github::{ApiRequest, FakeGitHub, FakeHost, Fault, LOOP_LOGIN};

/// The maximum number of processes suspended mid-request while others run.
const MAX_STEP_DEPTH: u32 = 3;
const FAULTS: [Fault; 4] = [Fault::Status(502), Fault::ResponseLost, Fault::Hang, Fault::StaleRead(2)];

struct FaultyTransport {
    world: Rc<World>,
    location: Location,
}

/// The panic payload that ends a killed process, so that none of its error handling runs.
struct Killed;

impl World {
    /// Runs `operation` in `process`. Returns `None` if that is killed meanwhile.
    pub(super) fn with_tick<T>(
        self: &Rc<Self>,
        location: Location,
        process: &FakeHost,
        operation: impl FnOnce(&Tick) -> T,
    ) -> Option<T> {
        let transport = FaultyTransport { world: self.clone(), location };
        let client = FakeGitHub::create_client_with_transport(transport, LOOP_LOGIN);
        let tick = Tick::new(&client, self.get_config(location), process);
        match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| operation(&tick))) {
            Ok(value) => Some(value),
            Err(payload) if payload.is::<Killed>() => None,
            Err(payload) => std::panic::resume_unwind(payload),
        }
    }

    fn should_inject(&self, rarity: usize) -> bool {
        self.random_below(1000 * rarity) < self.faults_per_thousand as usize
    }

    fn kill_at_random(&self) {
        if self.should_inject(8) {
            self.count_event("kills during a request");
            std::panic::resume_unwind(Box::new(Killed));
        }
    }
}

impl Transport for FaultyTransport {
    fn send(&self, request: Request<String>) -> anyhow::Result<Response<Vec<u8>>> {
        let (world, request) = (&self.world, ApiRequest::from_http(&request));
        if world.depth.get() < MAX_STEP_DEPTH && world.random_below(5) == 0 {
            world.count_event("races");
            world.run_step();
        }
        world.kill_at_random();
        let repository = &world.repositories[self.location.repository];
        if world.now() < repository.outage_ends_at.get() {
            bail!("connection refused");
        }
        let fault = world.should_inject(1).then(|| FAULTS[world.random_below(FAULTS.len())]);
        let fault = fault.filter(|fault| !(request.is_write && matches!(fault, Fault::StaleRead(_))));
        let response = repository.github.handle_request(request, fault);
        world.kill_at_random();
        response.map_err(|_| anyhow!("operation timed out"))
    }
}
