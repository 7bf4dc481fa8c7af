//! Arrays of lanes mean the same once they are lowered, whatever the size of a wave and whichever threads share one.

use sylvite_passes::ir::interp::{self, Dispatch, WaveOrder};
use sylvite_passes::ir::{Kernel, Space, parse};
use sylvite_passes::{Context, Level, Options, Registry};

fn kernel(lanes: u32, rows: u32, body: &str) -> Kernel {
    let text = format!(
        "syl 1 kernel k(src: buffer<i32>, out: buffer<i32>) {{
           for y in threads.y({rows})
           for x in threads.x({lanes})
           let rank = y * {lanes} + x
           {body}
         }}"
    );
    parse(&text).unwrap_or_else(|error| panic!("{error}\n{text}")).remove(0)
}

fn lowered(kernel: &Kernel, shader_model: u8, level: Level) -> Kernel {
    let mut options = Options::default();
    options.shader_model = shader_model;
    options.level = level;
    let pipeline = Registry::default().standard(level);
    pipeline.run(kernel.clone(), &mut Context::new(&options), |step| step.after.verify()).unwrap()
}

fn inputs(kernel: &Kernel) -> Dispatch {
    let src: Vec<i32> = (0..256).map(|position| position * 37 % 101 + 1).collect();
    Dispatch::of(kernel).with_buffer("src", &src).with_buffer("out", &[0; 128])
}

fn run(kernel: &Kernel, mut dispatch: Dispatch) -> Vec<i32> {
    let findings = interp::check(kernel, &mut dispatch).unwrap();
    assert!(findings.is_empty(), "{findings:?} in\n{kernel}");
    dispatch.buffer("out")
}

#[test]
fn lanes_see_what_earlier_statements_stored() {
    let rotate = "lanes a: i32[4]
        a[x] = rank
        for i in range(0, y + 1) { let next = a[(x + 1) % 4]  a[x] = next }
        out[rank] = a[x]";
    let kernel = kernel(4, 2, rotate);
    assert_eq!(run(&kernel, inputs(&kernel))[..8], [1, 2, 3, 0, 6, 7, 4, 5]);
}

#[test]
fn the_checker_knows_lanes_and_waves() {
    for (body, cause) in [
        ("lanes a: i32[4]  a[0] = x", "data race"),
        ("lanes a: i32[4]  if y == 0 { a[x] = 1 }  out[rank] = a[x]", "uninitialised"),
        ("out[rank] = wave.read(x, 8)", "lane 8 of its wave, which has no thread"),
        ("if x == 0 { out[rank] = wave.read(x, 1) }", "divergent"),
    ] {
        let kernel = kernel(4, 2, body);
        let findings = interp::check(&kernel, &mut inputs(&kernel)).unwrap();
        assert!(findings.iter().any(|finding| finding.message.contains(cause)), "{body}: {findings:?}");
    }
}

/// Each with its numbers of lanes and of rows.
const SHAPES: &[(u32, u32, &str)] = &[
    // A neighbour's first or second slot, under a branch that the neighbour may skip.
    (8, 3, "lanes a: i32[16]  a[x] = src[rank]  a[x + 8] = src[rank + 50]  if x % 2 == 0 { out[rank] = a[x + 3] }"),
    // Fewer lanes than the period, and a row that straddles two waves.
    (6, 4, "lanes a: i32[14]  a[x] = src[rank]  a[x + 8] = y  out[rank] = a[5 - x] + a[13 - x]"),
    // Runs of two, at indices that come from data, in a narrow type.
    (4, 2, "lanes a: i8[8]  a[x * 2] = i8(src[rank] * 3)  a[x * 2 + 1] = i8(x)  out[rank] = i32(a[src[rank] % 8])"),
    (4, 2, "lanes a: i64[4]  a[x] = i64(src[rank]) << 30  out[rank] = i32(a[3 - x] >> 29)"),
    (4, 2, "lanes a: f64[4]  a[x] = f64(src[rank]) / 3.0  out[rank] = i32(a[3 - x] * 1000000.0)"),
    // Loops whose length depends on the row, on the lane and on data.
    (4, 3, "lanes a: i32[4]  a[x] = src[rank]  for i in range(0, y) { a[x] = a[(x + 1) % 4] + i }  out[rank] = a[x]"),
    (4, 2, "lanes a: i32[4]  a[x] = src[rank]  for i in range(x, 3) { a[x] = a[i + 1] * 2 }  out[rank] = a[0]"),
    (
        4,
        2,
        "lanes a: i32[4]  a[x] = src[rank]
         let last = do with n = src[rank] % 5 { a[x] = a[(x + n) % 4] + 1  yield n - 1, n > 0 }
         out[rank] = a[x] + last",
    ),
    // The second arm of a branch follows the first.
    (
        4,
        2,
        "lanes a: i32[4]  a[x] = 1  let v = if x < 2 { a[x] = src[rank]  yield 0 } else { yield a[x - 2] }  out[rank] = v",
    ),
    // A square tile for each lane, and tiles that overlap.
    (
        8,
        2,
        "lanes a: i32[32]  let at = x / 4 * 16 + x % 4 * 2  a[at] = src[rank]  a[at + 1] = x  a[at + 8] = y  a[at + 9] = 7
         out[rank] = a[at + src[rank] % 2] * a[at + 8] + a[at + 9]",
    ),
    (4, 2, "lanes a: i32[5]  a[3 - x] = src[rank]  a[4 - x] = x  out[rank] = a[3 - x]"),
    // No striping fits these stores.
    (8, 2, "lanes a: i32[8]  a[7 - x] = src[rank]  atomic add(a[src[rank] % 8], x)  out[rank] = a[x]"),
    (
        8,
        2,
        "lanes a: i32[8]  a[x] = src[rank]  if x == 0 { for i in range(1, 8) { a[i] = a[i] + a[i - 1] } }  out[rank] = a[x]",
    ),
    // A slot that the lanes agree on, though it is not a constant.
    (
        32,
        2,
        "lanes a: i32[64]  a[x] = src[rank]  a[x + 32] = x  for i in range(0, 64) { out[rank] = out[rank] * 3 + a[i] }",
    ),
    // With shared memory full, single values pass through it.
    (
        4,
        2,
        "shared s: i32[8100]  lanes a: i64[64]  s[rank] = src[rank]  a[x] = i64(s[rank]) << 33  out[rank] = i32(a[3 - x] >> 32)",
    ),
];

#[test]
fn results_do_not_depend_on_the_waves() {
    for &(lanes, rows, body) in SHAPES {
        let original = kernel(lanes, rows, body);
        let expected = run(&original, inputs(&original));
        for level in [Level::O0, Level::O2] {
            assert_eq!(run(&lowered(&original, 51, level), inputs(&original)), expected, "{body}");
            let with_waves = lowered(&original, 60, level);
            for wave_size in [4, 8, 16, 32, 64, 128] {
                for wave_order in [WaveOrder::Rows, WaveOrder::Columns, WaveOrder::EvenLanes] {
                    let mut dispatch = inputs(&original);
                    dispatch.wave_size = wave_size;
                    dispatch.wave_order = wave_order;
                    assert_eq!(run(&with_waves, dispatch), expected, "{wave_size} {wave_order:?}: {body}");
                }
            }
        }
    }
}

#[test]
fn shared_memory_is_used_only_where_a_row_is_not_in_one_wave() {
    let original = kernel(8, 2, "lanes held: i32[8]  held[x] = src[rank]  out[rank] = held[7 - x]");
    let kernel = lowered(&original, 60, Level::O2);
    for (wave_size, wave_order, falls_back) in [
        (4, WaveOrder::Rows, true),
        (8, WaveOrder::Rows, false),
        (128, WaveOrder::Rows, false),
        (128, WaveOrder::Columns, true),
        (128, WaveOrder::EvenLanes, true),
    ] {
        let mut dispatch = inputs(&original);
        dispatch.wave_size = wave_size;
        dispatch.wave_order = wave_order;
        let reached = interp::trace(&kernel, &mut dispatch).unwrap().reached;
        let mut memories = reached.keys().filter_map(|&id| kernel[id].place()).map(|place| &kernel[place.memory]);
        let uses_shared_copy = memories.any(|memory| memory.space == Space::Shared && memory.name.starts_with("held"));
        assert_eq!(uses_shared_copy, falls_back, "{wave_size} {wave_order:?}");
    }
}
