//! What imported kernels mean, as the interpreter sees it.

use sylvite::halide::{HalideVersion, import};
use sylvite_ir::interp::{self, Buffer, Dispatch, Element};
use sylvite_ir::{Extent, Kernel, Size, Space, Stmt};

fn kernel(text: &str) -> Kernel {
    import(text, Some(HalideVersion::V21)).unwrap_or_else(|error| panic!("{error}")).kernels.remove(0)
}

/// One block of `threads` threads, whose index is `x`.
fn in_threads(threads: u32, body: &str) -> Kernel {
    kernel(&format!("gpu_block (f.block_id_x, 0, 1) {{\ngpu_thread (x, 0, {threads}) {{\n{body}\n}}\n}}"))
}

/// Runs a kernel, which must be free of races and stray accesses, and returns its buffer `out`.
fn run<T: Element>(kernel: &Kernel, mut dispatch: Dispatch) -> Vec<T> {
    let findings = interp::check(kernel, &mut dispatch).unwrap();
    assert!(findings.is_empty(), "{findings:?}");
    dispatch.buffer("out")
}

/// The lanes of an int32 expression, which may load from `in`, the numbers 10 to 17.
fn lanes(count: usize, expr: &str) -> Vec<i32> {
    let index = if count == 1 { "0".into() } else { format!("ramp(0, 1, {count})") };
    let kernel = in_threads(1, &format!("unused[0] = (int32)in[0]\nout[{index}] = {expr}"));
    let dispatch = Dispatch::of(&kernel).with_buffer("in", &[10, 11, 12, 13, 14, 15, 16, 17]);
    run(&kernel, dispatch.with_buffer("unused", &[0]).with_buffer("out", &vec![-99; count]))
}

fn arguments(kernel: &Kernel) -> Vec<&str> {
    kernel.params.iter().map(|&param| kernel.param_name(param)).collect()
}

#[test]
fn scalar_operations() {
    for (expr, expected) in [
        ("(in[0] - 17)/2", -4),
        ("(in[0] - 17) % 4", 1),
        ("1 + in[0]*2 - -3", 24),
        ("select((in[1] > in[0]) && !(in[0] >= in[1]), 1, 2)", 1),
        ("int32(uint8(in[0]) + (uint8)250)", 4),
        ("int32((uint32)absd(in[0], in[7]))", 7),
        ("int32((int8)saturating_cast(in[0]*100))", 127),
        ("saturating_cast(float32(in[0])*-inff)", i32::MIN),
        ("shift_left(in[0], -1)", 5),
        ("bitwise_xor(in[0], bitwise_not(0))", -11),
        ("(in[0] | 1) & ~(2)", 9),
        ("mux(in[0], 1, 2, 3)", 3),
        ("int32((float32)pow_f32(float32(in[0]), 2.000000f))", 100),
        ("int32((uint1)is_nan_f32((float32)nan_f32()))", 1),
        ("reinterpret<int32>(1.000000e-07f)", 1e-7f32.to_bits() as i32),
        ("int32(bfloat16(in[0])*1.500000h)", 15),
        ("(let t = in[0] in (let t = (t + 1) in t)*t)", 110),
        ("return_second(0, promise_clamped(likely(in[2]), 0, 99))", 12),
    ] {
        assert_eq!(lanes(1, expr), [expected], "{expr}");
    }
}

#[test]
fn every_form_of_shuffle() {
    let (low, high) = ("in[ramp(0, 1, 2) aligned(4, 0)]", "in[ramp(4, 1, 2)]");
    for (expr, expected) in [
        (format!("concat_vectors({low}, {high}, 7)"), &[10, 11, 14, 15, 7][..]),
        (format!("interleave_vectors({low}, {high}, x2(0))"), &[10, 14, 0, 11, 15, 0]),
        (format!("slice_vectors({low}, {high}, 3, -2, 2)"), &[15, 11]),
        (format!("extract_element({low}, {high}, 2)"), &[14]),
        (format!("shuffle({low}, {high}, 3, 0, 0)"), &[15, 10, 10]),
        (format!("broadcast({low}, 2)"), &[10, 11, 10, 11]),
        (format!("x2({low})"), &[10, 11, 10, 11]),
        (format!("repeat_each_lane({low}, 2)"), &[10, 10, 11, 11]),
        (format!("ramp({low}, x2(100), 2)"), &[10, 11, 110, 111]),
        ("transpose_vector(ramp(0, 1, 6), 3)".into(), &[0, 3, 1, 4, 2, 5]),
        ("(int32x2)vector_reduce_add(in[ramp(0, 1, 4)])".into(), &[21, 25]),
        ("(int32)vector_reduce(Max, in[ramp(0, 1, 4)])".into(), &[13]),
    ] {
        assert_eq!(lanes(expected.len(), &expr), expected, "{expr}");
    }
}

/// `run` fails on any load past the end of `in`.
#[test]
fn untaken_arms_load_nothing() {
    assert_eq!(lanes(1, "if_then_else(in[0] < 0, in[100], in[1])"), [11]);
    assert_eq!(lanes(1, "if_then_else(in[0] < 0, in[100])"), [0]);
    let guarded = "(int32x4)if_then_else(ramp(6, 1, 4) < x4(8), in[ramp(6, 1, 4)], in[ramp(-2, 1, 4)])";
    assert_eq!(lanes(4, guarded), [16, 17, 10, 11]);
    assert_eq!(lanes(2, "(int32x2)if_then_else(ramp(0, 1, 2) < x2(0), x2(in[100]), x2(1))"), [1, 1]);
    let swapped = "(int32x2)if_then_else(ramp(0, 1, 2) < x2(1), (let t = in[ramp(0, 1, 2)] in shuffle(t, 1, 0)))";
    assert_eq!(lanes(2, swapped), [11, 0]);
}

#[test]
fn atomic_stores_become_updates() {
    let keys = "let unused = (int32)keys[0] + (int32)out[3]";
    for (body, updates, expected) in [
        ("out[keys[x]] = out[keys[x]] + 1", 1, [3, 2, 2]),
        ("let t = out[keys[x]]\nlet u = t*2\nout[keys[x]] = u + t", 1, [9, 3, 3]),
        ("out[0] = if_then_else(x < 2, out[0] + 5, out[0])", 1, [11, 1, 1]),
        ("out[x2(keys[x])] = out[x2(keys[x])] + ramp(1, 1, 2)", 2, [7, 4, 4]),
        ("predicate (ramp(x, 1, 2) < x2(3))\nout[ramp(0, 1, 2)] = out[ramp(0, 1, 2)] + x2(1)", 2, [4, 3, 1]),
    ] {
        let kernel = in_threads(4, &format!("{keys}\natomic (out) {{\n{body}\n}}"));
        assert_eq!(kernel.stmts().filter(|(_, stmt)| matches!(stmt, Stmt::Update { .. })).count(), updates, "{body}");
        let dispatch = Dispatch::of(&kernel).with_buffer("keys", &[0, 1, 0, 2]).with_buffer("out", &[1; 4]);
        assert_eq!(run::<i32>(&kernel, dispatch)[..3], expected, "{body}");
    }
}

/// The updates of a kernel in which four threads add their keys, 0, 1, 0 and 2, to the bins that the keys name.
fn updates_of_weighted_histogram(before: &str, block: &str) -> usize {
    let kernel = in_threads(
        4,
        &format!(
            "allocate s[int32 * 12] in GPUShared\nlet unused = (int32)keys[0]\n\
             s[x] = 1\ns[x + 8] = keys[x]\ngpu_thread_barrier(2)\n\
             {before}\natomic (bins) {{\n{block}\n}}\ngpu_thread_barrier(2)\nout[x] = s[x]"
        ),
    );
    let dispatch = Dispatch::of(&kernel).with_buffer("keys", &[0, 1, 0, 2]).with_buffer("out", &[0; 4]);
    // The checker would find the race in a plain store.
    assert_eq!(run::<i32>(&kernel, dispatch.with_scalar("one", 1)), [11, 7, 8, 1], "{block}");
    kernel.stmts().filter(|(_, stmt)| matches!(stmt, Stmt::Update { .. })).count()
}

#[test]
fn atomic_addresses_are_compared_by_value() {
    let two_loads = "let a = keys[x]\nlet b = keys[x]";
    for (before, block) in [
        (two_loads, "s[a] = s[b] + (b + 5)"),
        (two_loads, "s[(a + one + -1) % 4] = s[(one + (-1 + b)) % 4] + (b + 5)"),
        (two_loads, "s[min(a, 3*one)] = s[min(one*3, b)] + (b + 5)"),
        ("let a = s[x + 8]\nlet b = s[8 + x]", "s[a % 4] = s[b % 4] + (s[x + 8] + 5)"),
        ("let a = if_then_else(x < 9, keys[x])\nlet b = if_then_else(x < 9, keys[x])", "s[a] = s[b] + (b + 5)"),
        ("let a = keys[x]\nlet old = s[keys[x]]", "s[a] = old + (a + 5)"),
    ] {
        assert_eq!(updates_of_weighted_histogram(before, block), 1, "{block}");
    }
    // Each outcome of a comparison at run time has an update of its own.
    assert_eq!(updates_of_weighted_histogram(two_loads, "s[a*one] = s[b] + (b + 5)"), 2);
}

#[test]
fn an_atomic_store_may_read_another_element() {
    let body = "let unused = (int32)out[0]\nlet a = out[4]\nout[4] = 1\nlet b = out[4]\n\
                atomic (out) {\nout[a] = out[b] + 5\n}";
    let kernel = in_threads(1, body);
    let dispatch = Dispatch::of(&kernel).with_buffer("out", &[10, 20, 0, 0, 0]);
    assert_eq!(run::<i32>(&kernel, dispatch), [25, 20, 0, 0, 1]);
}

#[test]
fn a_clamp_on_the_load_of_an_atomic_store_is_kept() {
    let body = "let a = (int32)keys[0]\natomic (out) {\nout[a] = (float32)out[max(min(a, 1), 0)] + 5.0f\n}";
    let kernel = in_threads(1, body);
    for (key, expected) in [(1, [10.0, 25.0, 30.0]), (2, [10.0, 20.0, 25.0])] {
        let dispatch = Dispatch::of(&kernel).with_buffer("keys", &[key]).with_buffer("out", &[10f32, 20.0, 30.0]);
        assert_eq!(run::<f32>(&kernel, dispatch), expected);
    }
}

#[test]
fn an_atomic_store_is_plain_only_if_all_threads_store_one_value() {
    for (value, updates) in [("7", 0), ("n", 0), ("x", 1)] {
        let kernel = in_threads(4, &format!("atomic (out) {{\nout[(int32)keys[x]] = {value}\n}}"));
        assert_eq!(kernel.updated_memories().len(), updates, "{value}");
    }
}

/// A block of 8 by 2 threads around `body`, with `f` declared outside them.
fn with_block_registers(inner_loop: &str, body: &str) -> sylvite_ir::Result<Kernel> {
    let text = format!(
        "gpu_block (b, 0, 4) {{\nallocate f.0[int32 * 64] in Register\n\
         gpu_thread (y, 0, 2) {{\n{inner_loop} (x, 0, 8) {{\n{body}\n}}\n}}\n}}"
    );
    Ok(import(&text, Some(HalideVersion::V21))?.kernels.remove(0))
}

#[test]
fn reading_another_threads_registers_is_refused() {
    for (inner_loop, body) in [
        ("gpu_thread", "f.0[y*8 + x] = x\nif (x < 7) {\nout[x] = f.0[y*8 + x + 1]\n}"),
        ("gpu_thread", "if (x + y < 1) {\nf.0[0] = 3\n}\nif (b*8 + x < n) {\nout[x] = f.0[0]\n}"),
        ("gpu_thread", "f.0[ramp(x*2 + n, 1, 2)] = x2(x)\nfor (r, 0, 3) {\nout[r] = f.0[n + x*2 + r]\n}"),
        ("gpu_lane", "f.0[y*8 + x] = x\nout[x] = f.0[x]"),
    ] {
        let error = with_block_registers(inner_loop, body).unwrap_err().to_string();
        assert!(error.contains("`f` is in each thread's own registers") && error.contains("GPUShared"), "{error}");
    }
}

#[test]
fn registers_that_each_thread_keeps_to_itself_are_accepted() {
    let own = "f.0[y*8 + x] = x";
    for (inner_loop, body) in [
        ("gpu_thread", format!("{own}\nout[x] = f.0[x + 8*y]")),
        ("gpu_lane", format!("{own}\nout[x] = f.0[y*8 + 7 - x]")),
        // Tiles overlap, and each thread computes all of its own.
        ("gpu_thread", "for (i, 0, 2) {\nf.0[x + i] = x + i\n}\nout[x] = f.0[x] + f.0[x + 1]".to_owned()),
        // What is loaded from the neighbour is thrown away.
        ("gpu_thread", format!("{own}\nout[x] = select(x < 8, f.0[y*8 + x], f.0[y*8 + x + 1])")),
        // The threads that would stray are switched off, by a bound that only the launch or the data shows.
        ("gpu_thread", format!("{own}\nif (x < n) {{\nout[x] = f.0[y*8 + x % 4]\n}}")),
        ("gpu_thread", format!("{own}\nif (x < min(n - b, 4)) {{\nout[x] = f.0[y*8 + x % 4]\n}}")),
        ("gpu_thread", format!("{own}\nif ((int32)mask[x] > 0) {{\nout[x] = f.0[y*8]\n}}")),
        ("gpu_thread", format!("{own}\nfor (i, 0, n) {{\nf.0[i] = i\n}}\nout[x] = f.0[0]")),
    ] {
        with_block_registers(inner_loop, &body).unwrap_or_else(|error| panic!("{body}\n{error}"));
    }
}

#[test]
fn storage_outside_a_lane_loop_belongs_to_the_row() {
    let kernel = kernel(
        "gpu_block (b, 0, 1) {\ngpu_thread (y, 0, 2) {\nallocate f[int32 * 3]\ngpu_lane (x, 0, 3) {\n\
         allocate g[int32 * 1]\ng[0] = y*10 + x\nf[x] = g[0]\nout[y*3 + x] = f[2 - x]\n}\n}\n}",
    );
    assert_eq!(run::<i32>(&kernel, Dispatch::of(&kernel).with_buffer("out", &[0; 6])), [2, 1, 0, 12, 11, 10]);
}

#[test]
fn loops_follow_the_version() {
    let text = "gpu_block (f.block_id_x, 2, 3) {\nfor (r, 1, 3) {\nout[0] = (int32)out[0] + r*f.block_id_x\n}\n}";
    for (version, expected) in [(HalideVersion::V21, 6 * (2 + 3 + 4)), (HalideVersion::Main, 6 * (2 + 3))] {
        let kernel = &import(text, Some(version)).unwrap().kernels[0];
        let mut dispatch = Dispatch::of(kernel).with_buffer("out", &[0]);
        interp::run(kernel, &mut dispatch).unwrap();
        assert_eq!(dispatch.buffer::<i32>("out"), [expected]);
    }
    for (literal, threads) in [("(uint8)1", 7), ("1_u8", 8)] {
        let kernels = import(&format!("gpu_thread (x, 0, 7) {{\nout[x] = {literal}\n}}"), None).unwrap().kernels;
        assert_eq!(kernels[0].grid.threads[0].fixed(), Some(threads));
    }
}

#[test]
fn several_thread_nests_share_one_grid() {
    let kernel = kernel(
        "let n = 2*2
         gpu_block<CUDA> (f.__block_id_x, 0, 1) {
          allocate __shared[uint8 * (n*4 + 20)]
          __shared[8] = 100
          gpu_thread<CUDA> (.__thread_id_x, 0, n) {
           __shared[.__thread_id_x] = float32(.__thread_id_x)
          }
          gpu_thread_barrier()
          gpu_thread<CUDA> (.__thread_id_x, 1, 2) {
           out[.__thread_id_x] = int32(__shared[.__thread_id_x + 1]) + __shared[8]
          }
         }",
    );
    let dispatch = Dispatch::of(&kernel).with_scalar("n", 4).with_buffer("out", &[0; 4]);
    assert_eq!(run::<i32>(&kernel, dispatch), [0, 102, 103, 0]);
}

#[test]
fn loads_from_a_merged_allocation_get_their_types_back() {
    let kernel = kernel(include_str!("halide/merged_for_cuda.stmt"));
    let input: Vec<u8> = (0..19).map(|x| x * 13).collect();
    let q = |x: usize| 2 * (i32::from(input[x]) + i32::from(input[x + 1]));
    let r = |x: usize| (q(x) + q(x + 1)) % 256;
    let mut dispatch = Dispatch::of(&kernel).with_scalar("t13", 0).with_buffer("a", &input).with_buffer("o", &[0; 16]);
    interp::run(&kernel, &mut dispatch).unwrap();
    assert_eq!(dispatch.buffer::<i32>("o"), (0..16).map(|x| r(x) + r(x + 1) + q(x)).collect::<Vec<_>>());
}

#[test]
fn aliases_count_offsets_in_their_own_type() {
    let text = "
        gpu_block<CUDA> (f.block_id_x, 0, 0) {
         allocate shared_alloc[float32 * 3] in GPUShared
         allocate p[float32 * 2] in GPUShared
          custom_new { (void *)offset_pointer(shared_alloc, 0) }
         allocate q[uint16 * 2] in GPUShared
          custom_new { (void *)offset_pointer(shared_alloc, 4) }
         gpu_thread<CUDA> (.thread_id_x, 0, 1) {
          p[.thread_id_x] = float32(.thread_id_x + 1)
          streaming q[.thread_id_x] = uint16(.thread_id_x)*10_u16
          gpu_thread_barrier(2)
          out[.thread_id_x] = int32(p[.thread_id_x]) + int32(streaming q[1 - .thread_id_x])
         }
        }";
    let kernel = &import(text, None).unwrap().kernels[0];
    assert_eq!(run::<i32>(kernel, Dispatch::of(kernel).with_buffer("out", &[0; 2])), [11, 2]);
}

#[test]
fn textures_take_coordinates() {
    let load = r#"(float32)image_load("in", (struct halide_buffer_t *)in.buffer, 1, in.extent.0, x, 2)"#;
    let kernel =
        in_threads(2, &format!(r#"(float32)image_store("out", (struct halide_buffer_t *)out.buffer, x, {load})"#));
    assert_eq!(arguments(&kernel), ["in", "out", "in.extent.0"]);
    let mut dispatch = Dispatch::of(&kernel).with_scalar("in.extent.0", 2).with_buffer("out", &[0f32; 2]);
    let texels = [1f32, 2., 3., 4.].iter().flat_map(|texel| texel.to_le_bytes()).collect();
    dispatch.buffers.insert("in".into(), Buffer::from_bytes(texels, vec![2, 2]));
    assert_eq!(run::<f32>(&kernel, dispatch), [2., 4.]);
}

#[test]
fn arguments_come_from_host_code_in_halides_order() {
    let kernel = kernel(
        "assert(a.type == (uint32)67585, 0)
         let narrow = uint8(n)
         let blocks = (n + 7)/8
         allocate b[float32 * 8] if (uint1)0
         gpu_block (f$1.s0.x.block_id_x, 0, blocks) {
          allocate s[int16 * (size*2)] in GPUShared
          s[0] = (int16)0
          z[0] = select((uint1)flag, uint16(a[0] + narrow), uint16(b[0]*(float32)gain)) + uint16(s[0])
         }",
    );
    assert_eq!(kernel.name, "_kernel_f__1_s0_x_block_id_x");
    assert_eq!(arguments(&kernel), ["b", "z", "a", "gain", "size", "narrow", "flag"]);
    assert_eq!(kernel.grid.blocks[0].extent, Extent::Launch("(n + 7) / 8".into()));
    assert!(
        kernel.memories().any(|(_, memory)| memory.space == Space::Shared && matches!(memory.size, Size::Dynamic(_)))
    );
}

#[test]
fn heap_memory_is_an_argument() {
    let kernel = kernel(include_str!("halide/heap_in_kernel.stmt"));
    assert_eq!(arguments(&kernel)[..3], ["a", "out", "squares.0"]);
}

#[test]
fn a_predicated_tail_stays_inside_its_row() {
    let kernel = kernel(include_str!("halide/predicated_tail.stmt"));
    let mut dispatch =
        Dispatch::of(&kernel).with_buffer("a", &[1f32, 2., 3., 4., 5., 6.]).with_buffer("out", &[0f32; 6]);
    for name in &arguments(&kernel)[2..] {
        let value =
            [("out.extent.0", 6), ("t69", 2), ("t71", 1)].iter().find(|(known, _)| known == name).map(|pair| pair.1);
        dispatch = dispatch.with_scalar(name, value.unwrap_or(0));
    }
    assert_eq!(run::<f32>(&kernel, dispatch), [2., 4., 6., 8., 10., 12.]);
}

#[test]
fn the_adapters_text_is_exact() {
    let text = "kernel entry (\nbuffer uint32 out,\nscalar int32 `z z` aligned(4, 1),\nscalar int32 unused,\n) {
        gpu_block (f.block_id_x, 0, (int32)blocks) {
         {\nlet `z z` = 1\n}
         out[`z z`] = reinterpret<uint32>(reinterpret<float32>((uint32)998277249))
        }\n}";
    let kernel = &import(text, None).unwrap().kernels[0];
    assert_eq!((kernel.name.as_str(), arguments(kernel)), ("entry", vec!["out", "z z", "unused"]));
    let dispatch = Dispatch::of(kernel).with_scalar("z z", 1).with_scalar("unused", 0).with_buffer("out", &[0u32; 2]);
    assert_eq!(run::<u32>(kernel, dispatch), [0, (1f32 / 255.).to_bits()]);
}

#[test]
fn no_word_is_reserved() {
    let kernel = in_threads(1, "let in = 2\nfree[0] = in\nlet[0] = (int32)free[0]\nout[0] = (int32)let[0] + 3x3.y");
    let buffers = ["free", "let", "out"].iter().fold(Dispatch::of(&kernel), |all, name| all.with_buffer(name, &[0]));
    assert_eq!(run::<i32>(&kernel, buffers.with_scalar("3x3.y", 5)), [7]);
}

#[test]
fn halide_19_marks_strict_operations_by_wrapping_them() {
    let kernel = in_threads(1, "out[0] = (float32)strict_float((float32)strict_float((float32)a)*(float32)b)");
    assert!(kernel.values().any(|value| kernel.op(value).is_some_and(|(op, _)| op == sylvite_ir::Op::StrictMul)));
}

#[test]
fn repeated_loops_get_distinct_entries() {
    let text = "gpu_block (f.block_id_x, 0, 1) {\nout[0] = (uint8)1\n}\n".repeat(2);
    let names: Vec<_> = import(&text, None).unwrap().kernels.into_iter().map(|kernel| kernel.name).collect();
    assert_eq!(names, ["_kernel_f_block_id_x", "_kernel_f_block_id_x__1"]);
}

#[test]
fn white_space_makes_no_difference() {
    let text = include_str!("halide/predicated_tail.stmt");
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n\r\n").replace("  ", "\t"));
    assert_eq!(kernel(&windows), kernel(text));
}
