//! Kernels that are valid, and that a shader compiler would refuse at their first launch if they were printed as they are.

mod support;

use support::Folder;

/// A kernel, and the flags of `sylvite run` for each launch of it.
struct Case {
    kernel: &'static str,
    launches: &'static [&'static str],
}

const CASES: &[Case] = &[
    // Thread counts that the launch chooses, with values and an array that live across barriers.
    Case {
        kernel: "kernel k(out: buffer<i32>) {
            for b in blocks.x(2)  for z in threads.z(?)  for y in threads.y(?)  for x in threads.x(?)
            shared tile: i32[4096]
            private pair: i32[2]
            let count = extent(x) * extent(y) * extent(z)
            let rank = (z * extent(y) + y) * extent(x) + x
            pair[rank & 1] = x + 100 * y + 10000 * z
            let total = for i in range(0, 2) with sum = rank + b {
              tile[rank] = sum
              barrier(shared)
              let next = tile[(rank + 7) % count]
              barrier(shared)
              yield sum * 3 + next
            }
            out[b * 4096 + rank] = total + pair[rank & 1]
        }",
        launches: &["--threads 1,1,1", "--threads 32,4,2", "--threads 1500,1,1", "--threads 50,41,1", "--threads 2,1,70"],
    },
    Case {
        kernel: "kernel k(out: buffer<i32>) {
            for y in threads.y(32)  for x in threads.x(64)
            shared tile: i32[2048]
            tile[y * 64 + x] = x * y
            barrier(shared)
            out[y * 64 + x] = tile[x * 32 + y]
        }",
        launches: &[""],
    },
    // Private arrays beyond the registers, in blocks on every axis.
    Case {
        kernel: "kernel k(out: buffer<i32>) {
            for c in blocks.z(2)  for b in blocks.y(3)  for a in blocks.x(2)  for y in threads.y(2)  for x in threads.x(?)
            private counts: i32[5000]
            private halves: f32[4095]
            let id = (((c * 3 + b) * 2 + a) * 2 + y) * extent(x) + x
            for i in range(0, 4) {
              counts[(id + i) * 977 % 5000] = id + i
              halves[(id + i) * 331 % 4095] = f32(id * i) * 0.5
            }
            out[id] = counts[(id + 2) * 977 % 5000] + i32(halves[(id + 3) * 331 % 4095] * 2.0)
        }",
        launches: &["--threads 3,2,1"],
    },
    // A barrier under a loaded bound, and under a condition that only looks as if it varied.
    Case {
        kernel: "kernel k(out: buffer<i32>) {
            for x in threads.x(?)
            shared tile: i32[8]
            let trips = out[100] + 2
            for i in range(0, trips) {
              tile[x] = x + i
              barrier(shared)
              out[x] = tile[extent(x) - 1 - x]
              barrier(shared)
            }
            if x < trips + 8 {
              barrier(device)
              out[x + 8] = out[0]
            }
        }",
        launches: &["--threads 1,1,1", "--threads 8,1,1"],
    },
    // Stores of one loaded value to one element, some of which only an optimisation lays bare.
    Case {
        kernel: "kernel k(out: buffer<i32>) {
            for y in threads.y(?)  for x in threads.x(?)
            shared flag: i32[1]
            let value = out[100] + 5
            flag[x / 8] = value
            barrier(shared)
            for i in range(0, 4) { out[1] = flag[0] }
            if y == 0 { out[2] = value } else { out[2] = value }
            out[x + 8] = value
        }",
        launches: &["--threads 8,1,1", "--threads 1,2,1"],
    },
];

/// Calls `compare` with each case, the flags of one launch, and what the interpreter then leaves in `out`.
fn for_each_launch(compare: impl Fn(&Folder, &[&str], &[u8])) {
    for case in CASES {
        let folder = Folder::new();
        folder.write("k.syl", format!("syl 1 {}", case.kernel));
        for launch in case.launches {
            let mut flags = vec!["--arg", "out=zeros:8192", "--out", "out=out.npy"];
            flags.extend(launch.split_whitespace());
            compare(&folder, &flags, &run(&folder, "k.syl", &flags, &["--check"]));
        }
    }
}

fn run(folder: &Folder, file: &str, flags: &[&str], options: &[&str]) -> Vec<u8> {
    folder.succeeds(&[&["run", file], flags, options].concat());
    std::fs::read(folder.path("out.npy")).unwrap()
}

#[test]
fn the_lowered_kernels_compute_the_same() {
    for_each_launch(|folder, flags, expected| {
        for level in ["-O0", "-O2"] {
            folder.succeeds(&["opt", "k.syl", level, "-o", "lowered.syl"]);
            assert!(
                run(folder, "lowered.syl", flags, &["--check"]) == expected,
                "{flags:?}\n{}",
                folder.read("lowered.syl")
            );
        }
    });
}

#[test]
#[ignore = "needs FXC"]
fn fxc_takes_them_and_direct3d_computes_the_same() {
    for_each_launch(|folder, flags, expected| {
        assert!(run(folder, "k.syl", flags, &["--on", "direct3d"]) == expected, "{flags:?}\n{}", folder.read("k.syl"));
    });
}

#[test]
#[ignore = "needs DXC and Vulkan"]
fn dxc_takes_them_and_vulkan_computes_the_same() {
    for_each_launch(|folder, flags, expected| {
        assert!(run(folder, "k.syl", flags, &["--on", "vulkan"]) == expected, "{flags:?}\n{}", folder.read("k.syl"));
    });
}
