//! The example's pass, through its command line.

use std::io::Write;
use std::process::{Command, Stdio};

/// How many stores are left of a body, once the interpreter has checked the pass on it.
fn stores_left(body: &str) -> usize {
    let mut child = Command::new(env!("CARGO_BIN_EXE_own-pass"))
        .args(["opt", "-", "--passes", "silent-stores", "--verify-each"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let text = format!("syl 1 kernel k(a: buffer<i32>, n: i32) {{ {body} }}");
    child.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap().matches("] = ").count()
}

#[test]
fn a_store_goes_only_if_it_changes_nothing() {
    assert_eq!(stores_left("if n < 8 { a[n + 1] = select(n < 16, a[1 + n], 0) }"), 0);
    assert_eq!(stores_left("if n < 32 { a[n + 1] = select(n < 16, a[1 + n], 0) }"), 1);
    assert_eq!(stores_left("let v = a[n]  a[n + 1] = 0  a[n] = v"), 1);
    assert_eq!(stores_left("let v = a[n]  a[0] = 0  a[n] = v"), 2);
}
