//! `Transport::stdio()` in a real child process, which is this program run with `--serve`.

use acp_peer::{Config, Handler, IncomingRequest, JsonRpcPeer, Reply, Transport};

fn main() {
    if std::env::args().any(|argument| argument == "--serve") {
        return serve();
    }
    #[cfg(unix)]
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), unix::trials()).exit();
}

#[tokio::main(flavor = "current_thread")]
async fn serve() {
    let transport = Transport::stdio().unwrap();
    assert!(Transport::stdio().is_err());
    JsonRpcPeer::start(transport, Config::new(), |peer| Server(peer.clone()))
        .closed()
        .await;
}

struct Server(JsonRpcPeer);

impl Handler for Server {
    fn request(&mut self, request: IncomingRequest<'_>) -> Reply {
        match request.method() {
            "meddle" => {
                println!("a stray print");
                let script = "echo a child prints; cat";
                std::process::Command::new("sh")
                    .args(["-c", script])
                    .status()
                    .unwrap();
            }
            "quit" => self.0.begin_close(),
            _ => {}
        }
        Reply::value(Ok(()))
    }
}

#[cfg(unix)]
mod unix {
    use std::io::{BufRead, BufReader, Read, Seek, Write, pipe};
    use std::os::fd::{AsFd, OwnedFd};
    use std::os::unix::net::UnixStream;
    use std::process::{Command, Stdio};

    use libtest_mimic::Trial;
    use rustix::fs::{OFlags, fcntl_getfl};

    const ANSWER: &str = "{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{}}\n";

    pub(super) fn trials() -> Vec<Trial> {
        macro_rules! trials {
            ($($case:ident),*) => {
                vec![$(Trial::test(stringify!($case), || { $case(); Ok(()) })),*]
            };
        }
        trials![
            prints_and_children_cannot_touch_the_connection,
            sockets_are_polled_and_left_blocking,
            files_are_read_and_written_to_the_end,
            a_pipe_shared_with_stderr_stays_blocking,
            a_blocked_read_does_not_hold_up_the_exit
        ]
    }

    fn server() -> Command {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .arg("--serve")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        command
    }

    fn request(method: &str) -> String {
        format!("{{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"{method}\"}}\n")
    }

    fn ask(method: &str, mut input: impl Write, output: impl Read) {
        input.write_all(request(method).as_bytes()).unwrap();
        let mut line = String::new();
        BufReader::new(output).read_line(&mut line).unwrap();
        assert_eq!(line, ANSWER);
    }

    fn blocks(stream: impl AsFd) -> bool {
        !fcntl_getfl(stream).unwrap().contains(OFlags::NONBLOCK)
    }

    fn prints_and_children_cannot_touch_the_connection() {
        let mut child = server().stderr(Stdio::piped()).spawn().unwrap();
        // `cat` would wait here forever if it had the open pipe for its input.
        ask(
            "meddle",
            child.stdin.as_mut().unwrap(),
            child.stdout.as_mut().unwrap(),
        );
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stdout.is_empty());
        assert_eq!(output.stderr, b"a stray print\na child prints\n");
    }

    fn sockets_are_polled_and_left_blocking() {
        let (input, stdin) = UnixStream::pair().unwrap();
        let (output, stdout) = UnixStream::pair().unwrap();
        let lend = |socket: &UnixStream| OwnedFd::from(socket.try_clone().unwrap());
        let mut child = server()
            .stdin(lend(&stdin))
            .stdout(lend(&stdout))
            .spawn()
            .unwrap();
        ask("ping", &input, &output);
        assert!(!blocks(&stdin) && !blocks(&stdout));
        drop(input);
        assert!(child.wait().unwrap().success());
        assert!(blocks(&stdin) && blocks(&stdout));
    }

    fn files_are_read_and_written_to_the_end() {
        let [mut input, mut output] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        input
            .write_all(request("ping").repeat(20_000).as_bytes())
            .unwrap();
        input.rewind().unwrap();
        let status = server()
            .stdin(input)
            .stdout(output.try_clone().unwrap())
            .status()
            .unwrap();
        assert!(status.success());
        output.rewind().unwrap();
        assert!(std::io::read_to_string(output).unwrap() == ANSWER.repeat(20_000));
    }

    fn a_pipe_shared_with_stderr_stays_blocking() {
        let (output, both) = pipe().unwrap();
        let lend = || both.try_clone().unwrap();
        let mut child = server().stdout(lend()).stderr(lend()).spawn().unwrap();
        ask("ping", child.stdin.as_mut().unwrap(), &output);
        assert!(blocks(&both));
        assert!(child.wait().unwrap().success());
    }

    fn a_blocked_read_does_not_hold_up_the_exit() {
        // One socket for both directions is read by a thread.
        let (ours, theirs) = UnixStream::pair().unwrap();
        let lend = || OwnedFd::from(theirs.try_clone().unwrap());
        let mut child = server().stdin(lend()).stdout(lend()).spawn().unwrap();
        ask("quit", &ours, &ours);
        assert!(child.wait().unwrap().success());
    }
}
