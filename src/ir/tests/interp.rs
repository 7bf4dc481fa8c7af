//! The interpreter, on programs whose results are known.

use sylvite_ir::interp::{self, Dispatch, Fault};
use sylvite_ir::{Kernel, parse};

fn kernel(out: &str, body: &str) -> Kernel {
    let text = format!("syl 1 kernel k(out: buffer<{out}>) {{ for b in blocks.x(2) for t in threads.x(4) {body} }}");
    parse(&text).unwrap().remove(0)
}

fn results(body: &str) -> Vec<i32> {
    let kernel = kernel("i32", body);
    let mut dispatch = Dispatch::of(&kernel).with_buffer("out", &[0i32; 8]);
    assert_eq!(interp::check(&kernel, &mut dispatch).unwrap(), []);
    dispatch.buffer("out")
}

fn faults(body: &str) -> Vec<Fault> {
    let kernel = kernel("i32", &format!("shared s: i32[4] let i = b * 4 + t {body}"));
    let findings = interp::check(&kernel, &mut Dispatch::of(&kernel).with_buffer("out", &[0i32; 8])).unwrap();
    findings.iter().map(|finding| finding.fault).collect()
}

#[test]
fn threads_meet_at_barriers_inside_loops() {
    let rotate = "shared s: i32[4]
        let r = for i in range(0, b + 1) with mine = t {
          s[t] = mine  barrier(shared)  let next = s[(t + 1) % 4]  barrier(shared)  yield next
        }
        out[b * 4 + t] = r";
    assert_eq!(results(rotate), [1, 2, 3, 0, 2, 3, 0, 1]);
}

#[test]
fn carried_values_change_together() {
    let swap = "let p, q = for i in range(0, t) with x = 1, y = 2 { yield y, x }  out[b * 4 + t] = p * 10 + q";
    assert_eq!(results(swap), [12, 21, 12, 21, 12, 21, 12, 21]);
}

#[test]
fn atomics_and_private_arrays() {
    let body = "private p: i32[1]  p[0] = t + 1  barrier()  let mine = p[0]
        atomic add(out[0], mine)  atomic max(out[1], mine)  atomic out[2] with old { yield old * 2 + 1 }";
    assert_eq!(results(body)[..3], [20, 4, 255]);
}

#[test]
fn a_do_loop_runs_at_least_once_and_gives_its_last_values() {
    let count = "let n, last = do with i = 0, seen = 9 { yield i + 1, i, i + 1 < t }  out[b * 4 + t] = n * 10 + last";
    assert_eq!(results(count)[..4], [10, 10, 21, 32]);
    let late = "let n, p = do with i = 0, again = true { yield i + 1, i < 1, again }  out[b * 4 + t] = n";
    assert_eq!(results(late)[0], 3);
}

#[test]
fn exchanges_give_what_the_element_held() {
    let body = "if b == 0 {
          let before = atomic exchange(out[0], t + 1)
          let seen = atomic compare_exchange(out[1], t * 2, t * 2 + 2 - t / 2)
          out[4 + t] = before * 10 + seen
        }";
    assert_eq!(results(body), [4, 5, 0, 0, 0, 12, 24, 35]);
}

#[test]
fn operations_mean_what_halide_means() {
    for (expression, expected) in [
        ("-7 / 2", -4),
        ("-7 / -2", 4),
        ("-7 % -2", 1),
        ("7 / 0 + 7 % 0", 0),
        ("-2147483648 / -1", i32::MIN),
        ("div_round_to_zero(-7, 2) * 10 + mod_round_to_zero(-7, 2)", -31),
        ("200u8 + 100", 44),
        ("i8(200)", -56),
        ("bool(2)", 0),
        ("-1.9", -1),
        ("-7.5 % 2.0 * 2.0", 1),
        ("round(2.5) + round(3.5)", 6),
        ("shift_left(-16, -2)", -4),
        ("abs(-128i8)", 128),
        ("absd(-100i8, 100)", 200),
        ("lerp(10u8, 20u8, 128u8)", 15),
        // A wider weight is divided by 257, where a shift would give 1.
        ("lerp(0u8, 255u8, 256u16)", 0),
        ("lerp(-100i8, 100i8, 1.0)", 100),
        ("mux(-1, 5, 6, 7) * 10 + mux(1, 5, 6, 7)", 76),
        ("widening_sub(1u8, 2u8)", -1),
        ("halving_sub(0u8, 1u8)", 255),
        ("rounding_halving_add(255u8, 254u8)", 255),
        ("rounding_shift_right(-6, 2)", -1),
        ("rounding_mul_shift_right(-32768i16, -32768i16, 15u16)", 32767),
        ("mul_shift_right(18446744073709551615u64, 18446744073709551615u64, 120u64)", 255),
        ("saturating_cast<u8>(f32::inf)", 255),
        ("reinterpret<u16>(saturating_cast<f16>(70000.0))", 0x7c00),
        ("reinterpret<u16>(saturating_cast<f16>(-65519))", 0xfbff),
        ("reinterpret<u32>(saturating_cast<f32>(f64::inf))", 0x7f80_0000),
        ("count_leading_zeros(0u8) + count_trailing_zeros(8u8) + popcount(255u8)", 19),
        ("extract_bits<u8>(0x1234u16, 4)", 0x23),
        ("concat_bits(0x34u8, 0x12u8)", 0x1234),
        ("f16(2049.0) + f16(0.0)", 2048),
        ("f16(2049.0000001f64)", 2050),
        ("reinterpret<u32>(strict_fma(1.0000001, 0.99999994, -1.0))", 0x337f_fffe),
        ("reduce_add<i32>(ramp<i32x4>(1, 2))", 16),
        ("reinterpret<u32>(ramp<u8x4>(1u8, 1u8))", 0x0403_0201),
    ] {
        assert_eq!(results(&format!("out[0] = i32({expression})"))[0], expected, "{expression}");
    }
}

#[test]
fn a_typed_view_clamps() {
    let kernel = kernel("u8 as u32", "out[t] = u32(t * 100)");
    let mut dispatch = Dispatch::of(&kernel).with_buffer("out", &[9u8; 4]);
    interp::run(&kernel, &mut dispatch).unwrap();
    assert_eq!(dispatch.buffer::<u8>("out"), [0, 100, 200, 255]);
}

#[test]
fn a_raw_view_counts_bytes_and_pads_its_last_word() {
    let text = "syl 1 kernel k(src: buffer<u8 as raw>, out: buffer<u32>, at: i32) { out[0] = src[at] }";
    let kernel = parse(text).unwrap().remove(0);
    for (offset, word) in [(0, Some(0x0403_0201)), (4, Some(0x0605)), (2, None), (8, None)] {
        let mut dispatch = Dispatch::of(&kernel).with_buffer("src", &[1u8, 2, 3, 4, 5, 6]);
        dispatch = dispatch.with_buffer("out", &[0u32]).with_scalar("at", offset);
        let is_in_bounds = interp::check(&kernel, &mut dispatch).unwrap().is_empty();
        assert_eq!(is_in_bounds.then(|| dispatch.buffer::<u32>("out")[0]), word);
    }
}

#[test]
fn the_checker_tells_faults_from_sound_code() {
    use Fault::*;
    for (body, expected) in [
        ("s[t] = t  barrier(shared)  out[i] = s[3 - t]", &[][..]),
        ("s[t] = t  barrier(device)  out[i] = s[3 - t]", &[Race]),
        ("s[t] = t  barrier(shared)  out[i] = s[3 - t]  s[t] = 9", &[Race, Race]),
        ("out[i] = t  barrier(device)  let seen = out[b * 4 + 3 - t]", &[]),
        ("out[t] = b", &[Race]),
        ("out[0] = 5  let mine = out[0]", &[]),
        ("atomic add(out[0], 1)  let seen = out[0]", &[Race, Race]),
        ("atomic exchange(out[0], t)  atomic compare_exchange(out[0], 9, 1)", &[]),
        ("atomic compare_exchange(out[0], 9, 1)  let seen = out[0]", &[Race, Race]),
        ("atomic compare_exchange(s[t], 0, 1)", &[Uninitialised]),
        ("if t < 3 { s[t] = t }  barrier(shared)  out[i] = s[t]", &[Uninitialised]),
        ("private p: i32[2]  p[0] = 1  out[i] = p[t % 2]", &[Uninitialised]),
        ("out[i + 1] = 0", &[OutOfBounds]),
        ("out[i + 1 when i < 7] = 0", &[]),
        ("if t < 2 { barrier(shared) }", &[DivergentBarrier]),
        ("if b < 1 { barrier(shared) }", &[]),
        ("for j in range(0, 4) { if j == t { barrier(shared) } }", &[DivergentBarrier]),
        ("let n = do with j = 0 { if j == t { barrier() }  yield j + 1, j < 4 }", &[DivergentBarrier]),
        ("for j in range(0, 2) { for l in range(0, i32(j == t % 2)) { barrier() } }", &[DivergentBarrier]),
        ("for j in range(t, t + 2) { barrier(shared) }", &[]),
        ("atomic or(s[0], 1 << t)  barrier(shared)  out[i] = atomic s[0]", &[Uninitialised]),
        ("atomic and(s[0], -2)  barrier(shared)  out[i] = i32((atomic s[0]) == 0)", &[Uninitialised]),
        ("atomic or(s[0], 1 << t)  barrier(shared)  out[i] = (atomic s[0]) & 15", &[]),
        ("if t == 0 { atomic and(s[0], 0) }  atomic add(s[0], 1)", &[Uninitialised]),
        ("if t == 0 { atomic and(s[0], 0) }  barrier(shared)  atomic add(s[0], 1)", &[]),
        ("atomic and(s[t], 0)  atomic add(s[t], 1)", &[]),
        ("out[0] = 5  barrier(shared)  let mine = out[0]", &[]),
        ("if t == 0 { out[0] = 5 }  barrier(device)  let ours = out[0]", &[]),
    ] {
        assert_eq!(faults(body), expected, "{body}");
    }
}

/// Every pair of short programs on one element, as two threads and as two blocks.
#[test]
fn a_race_is_found_whichever_party_runs_first() {
    const STEPS: [&str; 6] =
        ["", "let v = out[0]", "let v = atomic out[0]", "out[0] = 0", "out[0] = 5", "atomic add(out[0], 1)"];
    let [read, atomic_read, zero, five, add] = [1, 2, 3, 4, 5];
    let conflicts = [(read, zero), (read, five), (read, add), (atomic_read, zero), (atomic_read, five)];
    let conflicts = [&conflicts[..], &[(zero, five), (zero, add), (five, add)]].concat();
    // A read of what the same party has stored counts as that store.
    let exposed = |[first, second]: [usize; 2]| {
        let is_covered = [zero, five].contains(&first) && [read, atomic_read].contains(&second);
        [first, if is_covered { 0 } else { second }]
    };
    let programs: Vec<[usize; 2]> = (0..36).map(|number| [number / 6, number % 6]).collect();
    for parties in ["threads", "blocks"] {
        for (&ours, &theirs) in programs.iter().flat_map(|ours| programs.iter().map(move |theirs| (ours, theirs))) {
            let [first, second] = [ours, theirs].map(|program| program.map(|step| STEPS[step]).join(" "));
            let body = format!("for p in {parties}.x(2) if p == 0 {{ {first} }} else {{ {second} }}");
            let kernel = parse(&format!("syl 1 kernel k(out: buffer<i32>) {{ {body} }}")).unwrap().remove(0);
            let findings = interp::check(&kernel, &mut Dispatch::of(&kernel).with_buffer("out", &[0i32])).unwrap();
            let conflict = |a: usize, b: usize| conflicts.contains(&(a, b)) || conflicts.contains(&(b, a));
            let races = exposed(ours).iter().any(|&a| exposed(theirs).iter().any(|&b| conflict(a, b)));
            assert_eq!(!findings.is_empty(), races, "{body}");
        }
    }
}

#[test]
fn a_long_run_stops_at_the_step_limit() {
    let kernel = kernel("i32", "for i in range(0, 2147483647) { out[0] = i }");
    let mut dispatch = Dispatch::of(&kernel).with_buffer("out", &[0i32]);
    dispatch.max_steps = 1000;
    assert!(interp::run(&kernel, &mut dispatch).unwrap_err().message.contains("limit on steps"));
}
