//! Runs an async command, and then ends what it has left in the background.

use std::panic;
use std::time::Duration;

use tokio::runtime::Runtime;

use crate::telemetry;

/// How tokio unwinds a task that leaves `block_in_place` after the timers have gone.
const CUT_OFF: &str = "A Tokio 1.x context was found, but it is being shutdown";

pub fn block_on<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = Runtime::new()?;
    let result = runtime.block_on(command);
    // Tasks end in any order, and the later ones would report the loss of the earlier ones as a fault.
    telemetry::close_log();
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !panic.payload_as_str().is_some_and(|message| message.starts_with(CUT_OFF)) {
            report(panic);
        }
    }));
    runtime.shutdown_timeout(Duration::from_secs(1));
    result
}

#[cfg(test)]
mod tests {
    use std::process::Command;
    use std::sync::mpsc;

    use tokio::sync::oneshot;
    use tokio::task::block_in_place;
    use tracing::warn;

    use super::*;
    use crate::telemetry::LogFormat;

    const IS_CHILD: &str = "CAPSTAN_TEST_IS_CHILD";

    struct Complainer(mpsc::Sender<()>);

    impl Drop for Complainer {
        fn drop(&mut self) {
            warn!("logged too late");
            self.0.send(()).unwrap();
        }
    }

    fn leave_a_task_that_outlives_the_timers() {
        telemetry::init(LogFormat::Text, telemetry::parse_filter("info").unwrap());
        let ((ends, has_ended), (blocks, is_blocked)) = (mpsc::channel(), oneshot::channel());
        let task = async {
            let _complainer = Complainer(ends);
            block_in_place(|| {
                warn!("logged in time");
                blocks.send(()).unwrap();
                futures::executor::block_on(tokio::time::sleep(Duration::from_secs(3600)));
            });
        };
        let command = async {
            tokio::spawn(task);
            Ok(is_blocked.await?)
        };
        block_on(command).unwrap();
        has_ended.recv().unwrap();
        std::thread::spawn(|| panic!("another panic")).join().unwrap_err();
    }

    /// The log and the panic hook are a process's own, so the test runs itself as a child.
    #[test]
    fn tasks_that_the_end_cuts_off_report_nothing() {
        if std::env::var_os(IS_CHILD).is_some() {
            return leave_a_task_that_outlives_the_timers();
        }
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args(["tasks_that_the_end_cuts_off", "--nocapture"]).env(IS_CHILD, "1");
        let output = child.output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && said.contains("logged in time"), "{said}");
        assert!(!said.contains("logged too late"), "{said}");
        assert!(said.contains("another panic") && said.matches("panicked at").count() == 1, "{said}");
    }
}
