use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::{Pid, Signal};

/// A program that gets `SIGNAL` when its standard input closes, so also when the test program dies.
const KEEPER: &str = r#"exec 3<&0; "$@" </dev/null 3<&- & program=$!; echo $program
{ read -r _ <&3; kill -s "$0" $program; } 2>/dev/null & wait $program; kill $! 2>/dev/null"#;

pub struct Daemon {
    keeper: Child,
    pid: Pid,
    log: Arc<Mutex<String>>,
}

impl Daemon {
    /// Waits until the program's standard error holds `ready`. `last_signal` is such as `KILL`.
    pub fn start(command: &Command, last_signal: &str, ready: &str) -> Daemon {
        let mut keeper = Command::new("sh");
        keeper.args(["-c", KEEPER, last_signal]).arg(command.get_program()).args(command.get_args());
        keeper.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir("/");
        keeper.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let mut keeper =
            keeper.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let pid = BufReader::new(keeper.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let (log, stderr) = (Arc::new(Mutex::new(String::new())), keeper.stderr.take().unwrap());
        let written = log.clone();
        let reader = std::thread::spawn(move || {
            for line in BufReader::new(stderr).lines().map_while(Result::ok) {
                *written.lock().unwrap() += &(line + "\n");
            }
        });
        let mut daemon = Daemon { keeper, pid: Pid::from_raw(pid.parse().unwrap()).unwrap(), log };
        wait_until(ready, || {
            daemon.log().contains(ready)
                || daemon.keeper.try_wait().unwrap().is_some()
                || reader.is_finished()
        });
        assert!(daemon.log().contains(ready), "{command:?} ended:\n{}", daemon.log());
        daemon
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(self.pid, signal).unwrap();
    }

    /// Sends the last signal, and waits for the end.
    pub fn stop(&mut self) {
        self.keeper.wait().unwrap();
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.stop();
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let pause = |_: &u32| std::thread::sleep(Duration::from_millis(50));
    assert!((0..2400).inspect(pause).any(|_| holds()), "{what}");
}
