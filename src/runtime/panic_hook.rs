//! The process's panic hook, which fails the job for a panic that tokio would swallow.

use std::sync::Once;

use crate::base::{RunningCode, record_panic};
use crate::rank::{RankHandle, RankState};

pub(super) fn install_panic_hook() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let previous = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |info| {
            if RunningCode::current() == RunningCode::Traced && cfg!(panic = "unwind") {
                return;
            }
            previous(info);
            if let Some(error) = record_panic(info)
                && let Some(handle) = RankHandle::find().flatten().filter(|handle| !is_in_host_program(handle))
            {
                handle.fail(error);
            }
        }));
    });
}

fn is_in_host_program(handle: &RankHandle) -> bool {
    RankState::current().is_none() && handle.job.borrowed_thread == Some(std::thread::current().id())
}
