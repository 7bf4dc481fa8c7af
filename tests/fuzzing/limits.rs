//! Input up to the stated limits goes through every pass, on worker threads too, and input past them is refused.

use sylvite::ir::limits::{MAX_LANES, MAX_NESTING, MAX_SOURCE_BYTES};

use crate::support::Folder;
use crate::sylvite;

/// Compiles two kernels with this body, so that they run on the pool's smaller stacks.
fn compile(body: &str) -> (i32, String) {
    let kernel = |name| format!("kernel {name}(a: buffer<i32>, b: buffer<u8>, n: i32) {{ {body} }}\n");
    compile_file("k.syl", &format!("syl 1 {}{}", kernel("first"), kernel("second")))
}

fn compile_file(name: &str, text: &str) -> (i32, String) {
    let folder = Folder::new();
    folder.write(name, text);
    sylvite(&folder, &["compile", name, "-o", "k.hlsl", "--halide-version", "21"])
}

fn branches(depth: usize) -> String {
    let opening: String = (0..depth).map(|level| format!("if a[{level}] < n {{ ")).collect();
    format!("{opening} b[0] = b[1] / 3 {}", "} else { b[0] = 1 }".repeat(depth))
}

fn loops(depth: usize) -> String {
    let opening: String = (0..depth).map(|level| format!("for i{level} in range(0, n) {{ ")).collect();
    format!("{opening} a[0] = a[0] + i0 {}", "}".repeat(depth))
}

fn brackets(depth: usize) -> String {
    format!("a[0] = {}n{}", "max(n, ".repeat(depth), ")".repeat(depth))
}

fn lanes(count: usize) -> String {
    format!("a[0] = reduce_max<i32>(a[ramp<i32x{count}>(n, 1)])")
}

#[test]
fn input_at_the_limits_compiles() {
    let chain = format!("a[0] = n{}", " * n + a[1] ^ n".repeat(3000));
    for body in [branches(MAX_NESTING), loops(MAX_NESTING), brackets(MAX_NESTING), lanes(MAX_LANES.into()), chain] {
        assert_eq!(compile(&body), (0, String::new()), "{body:.80}");
    }
}

#[test]
fn input_past_the_limits_is_refused() {
    for body in [branches(MAX_NESTING + 1), loops(20_000), brackets(20_000)] {
        let (status, said) = compile(&body);
        assert!(status == 1 && said.contains("deep"), "{said}");
    }
    assert!(compile(&lanes(usize::from(MAX_LANES) + 1)).1.contains("1 to 1024 lanes"));
    assert!(compile_file("k.syl", &" ".repeat(MAX_SOURCE_BYTES + 1)).1.contains("larger than the limit"));
}

#[test]
fn no_depth_of_halides_text_overflows_the_stack() {
    for depth in [100, 1000, 20_000] {
        let bodies = [
            format!("out[0] = {}n{}", "max(n, ".repeat(depth), ")".repeat(depth)),
            format!("out[0] = n{}", " + n".repeat(depth)),
            format!("{}out[0] = n\n{}", "if (n < 1) {\n".repeat(depth), "}\n".repeat(depth)),
            format!("let t = n\n{}out[0] = t", "let t = t*n\n".repeat(depth)),
        ];
        for body in bodies {
            let text = format!("gpu_block<D3D12Compute> (f.block_id_x, 0, 1) {{\n{body}\n}}\n");
            let (status, said) = compile_file("k.stmt", &text);
            assert!(
                status == 0 || (status == 1 && depth > MAX_NESTING && said.contains("deep")),
                "{body:.40}: {said:.300}"
            );
        }
    }
}
