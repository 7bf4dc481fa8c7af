//! What every subcommand promises about files: none is destroyed or half written, and any usual encoding reads.

mod support;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use support::Folder;

const COPY: &str = "syl 1
kernel copy(src: buffer<u8>, out: buffer<u8>) {
  for x in threads.x(2)
  let next = x + 1
  out[x] = src[next]
}
";
const RULES: &str = "rules 1\nrule mine for T in int (add ?x 0) => ?x\n";

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("k.syl", COPY);
    folder.write("my.rules", RULES);
    folder.write("in.npy", npy("'|u1'", "False", "(3,)", &[1, 2, 3]));
    fs::create_dir(folder.path("sub")).unwrap();
    folder
}

fn words(command: &str) -> Vec<&str> {
    command.split(' ').collect()
}

/// Everything under a path, with the contents of each file.
fn snapshot(path: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let mut found = BTreeMap::from([(path.to_owned(), fs::read(path).ok())]);
    for entry in fs::read_dir(path).into_iter().flatten() {
        found.extend(snapshot(&entry.unwrap().path()));
    }
    found
}

/// Checks that a command fails, names `cause`, and leaves the folder exactly as it was.
#[track_caller]
fn changes_nothing(folder: &Folder, command: &str, cause: &str) {
    let before = snapshot(&folder.path(""));
    let outcome = folder.run(&words(command));
    assert_eq!((outcome.status, outcome.output.as_str()), (Some(1), ""), "{command}\n{}", outcome.errors);
    assert!(outcome.errors.contains(cause), "{command}\n{}", outcome.errors);
    assert!(snapshot(&folder.path("")) == before, "`{command}` changed the folder");
}

/// Other paths for a file, which must exist.
fn aliases(folder: &Folder, name: &str) -> Vec<String> {
    let mut aliases = vec![name.into(), format!("./{name}"), format!("sub/../{name}"), format!("hard-{name}")];
    fs::hard_link(folder.path(name), folder.path(format!("hard-{name}"))).unwrap();
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(name, folder.path(format!("soft-{name}"))).unwrap();
        aliases.push(format!("soft-{name}"));
    }
    aliases
}

const RUN: &str = "run k.syl --arg src=in.npy --arg out=zeros:2";

#[test]
fn no_output_replaces_an_input() {
    let folder = folder();
    let commands = [
        "compile k.syl -o OUT",
        "compile k.syl -o k.hlsl --reflect OUT",
        "compile k.syl --dump-dir dumps --stop-after euclid -o OUT",
        "opt k.syl -o OUT",
        "explore k.syl -o OUT",
        "explain next --in k.syl --dot OUT",
        "explain next --in k.syl --json OUT",
        "reduce k.syl -o OUT",
        &format!("{RUN} --out out=OUT"),
    ];
    for input in ["k.syl", "my.rules"] {
        for alias in aliases(&folder, input) {
            for command in commands {
                let command = command.replace("OUT", &alias) + " --rules my.rules";
                changes_nothing(&folder, &command, &format!("the same file as the input {input}"));
            }
        }
    }
    for alias in aliases(&folder, "in.npy") {
        changes_nothing(&folder, &format!("{RUN} --out out={alias}"), "the same file as the input in.npy");
    }
}

#[test]
fn no_dump_replaces_an_input() {
    let folder = folder();
    folder.succeeds(&words("compile k.syl --dump-dir dumps"));
    changes_nothing(&folder, "compile dumps/copy/00-input.syl --dump-dir dumps", "the same file as the input");
}

#[test]
fn no_output_replaces_another() {
    let folder = folder();
    folder.write("old", "kept");
    let mut pairs: Vec<(&str, String)> = aliases(&folder, "old").into_iter().map(|alias| ("old", alias)).collect();
    pairs.extend(["new", "./new", "sub/../new"].map(|alias| ("new", alias.into())));
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("new", folder.path("dangling")).unwrap();
        pairs.push(("new", "dangling".into()));
    }
    for (first, second) in pairs {
        for command in [
            format!("compile k.syl -o {first} --reflect {second}"),
            format!("explain next --in k.syl --dot {first} --json {second}"),
            format!("{RUN} --out src={first} --out out={second}"),
        ] {
            changes_nothing(&folder, &command, &format!("the same file as the output {first}"));
        }
    }
    changes_nothing(&folder, "opt k.syl --dump-dir new -o new/copy/00-input.syl", "the same file as the output");
}

#[test]
fn a_redirected_stream_counts_as_its_file() {
    let folder = folder();
    let appending = || File::options().append(true).open(folder.path("k.syl")).unwrap();
    let from_input =
        folder.command(&words("compile - -o k.syl")).stdin(File::open(folder.path("k.syl")).unwrap()).output();
    let onto_input = folder.command(&words("compile k.syl")).stdout(appending()).output();
    let onto_output = folder.command(&words("explain 1 --dot k.syl")).stdout(appending()).output();
    for output in [from_input, onto_input, onto_output] {
        let errors = String::from_utf8(output.unwrap().stderr).unwrap();
        assert!(errors.contains("the same file as"), "{errors}");
    }
    assert_eq!(folder.read("k.syl"), COPY);
}

#[test]
fn outputs_are_written_all_or_not_at_all() {
    let folder = folder();
    folder.write("old", "kept");
    let mut unwritable = vec!["absent/file", "sub", "k.syl/file", "absent/"];
    if cfg!(target_os = "linux") {
        unwritable.push("/dev/full");
    }
    for bad in unwritable {
        for good in ["old", "new", "-"] {
            for command in [
                format!("compile k.syl --dump-dir deep/dumps -o {good} --reflect {bad}"),
                format!("compile k.syl -o {bad} --reflect {good}"),
                format!("explain 1 --dot {good} --json {bad}"),
                format!("{RUN} --out src={good} --out out={bad}"),
            ] {
                changes_nothing(&folder, &command, &format!("cannot write {bad}"));
            }
        }
    }
}

#[test]
fn a_failed_compilation_writes_only_its_dumps() {
    let folder = folder();
    folder.fails(&words("compile k.syl --passes euclid --dump-dir dumps -o k.hlsl"));
    assert!(folder.path("dumps/copy/00-input.syl").exists() && !folder.path("k.hlsl").exists());
}

#[test]
fn kernels_with_like_names_get_dumps_of_their_own() {
    let folder = Folder::new();
    folder.write("k.syl", "syl 1 kernel a.b() {} kernel a_b() {}");
    folder.succeeds(&words("opt k.syl --dump-dir dumps"));
    assert!(folder.read("dumps/a_b/00-input.syl").contains("kernel a.b"));
    assert!(folder.read("dumps/a_b-2/00-input.syl").contains("kernel a_b"));
}

#[cfg(unix)]
#[test]
fn a_replaced_file_keeps_its_mode_and_its_links() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = folder();
    folder.write("sub/old", "");
    fs::set_permissions(folder.path("sub/old"), fs::Permissions::from_mode(0o750)).unwrap();
    symlink("old", folder.path("sub/to-old")).unwrap();
    symlink("new", folder.path("sub/to-new")).unwrap();
    folder.succeeds(&words("compile k.syl -o sub/to-old --reflect sub/to-new"));

    assert!(folder.path("sub/to-old").is_symlink() && folder.path("sub/to-new").is_symlink());
    assert!(folder.read("sub/old").contains("numthreads") && folder.read("sub/new").contains("kernels"));
    let mode = |name| fs::metadata(folder.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("sub/old"), mode("sub/new")), (0o750, mode("k.syl")));
    folder.succeeds(&words("compile k.syl -o /dev/null --reflect /dev/null"));
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn text_reads_alike_in_any_encoding_that_has_a_mark() {
    let folder = folder();
    folder.succeeds(&words("fuzz --cases 1 --out campaign"));
    let ledger = fs::read_dir(folder.path("campaign")).unwrap().next().unwrap().unwrap().path();
    fs::copy(support::repository("tests/corpus/apps.box_blur.stmt"), folder.path("k.stmt")).unwrap();
    for (file, command) in [
        ("k.syl", "compile k.syl"),
        ("k.stmt", "compile k.stmt"),
        ("my.rules", "rules mine --rules my.rules"),
        (ledger.to_str().unwrap(), "fuzz --report campaign"),
    ] {
        let expected = folder.succeeds(&words(command)).output;
        let marked = format!("\u{feff}{}", folder.read(file).replace('\n', "\r\n"));
        for bytes in [utf16(&marked, u16::to_le_bytes), utf16(&marked, u16::to_be_bytes), marked.into_bytes()] {
            folder.write(file, bytes);
            assert_eq!(folder.succeeds(&words(command)).output, expected, "{command}");
        }
    }
}

#[test]
fn text_in_an_unknown_encoding_is_refused_at_its_line() {
    let folder = Folder::new();
    for (bytes, place) in [(b"syl 1\n// caf\xe9\n".to_vec(), "k.syl:2:7"), (utf16(COPY, u16::to_le_bytes), "k.syl:1:2")]
    {
        folder.write("k.syl", bytes);
        let errors = folder.fails(&words("compile k.syl"));
        assert!(errors.contains("not UTF-8") && errors.contains(place), "{errors}");
    }
}

#[test]
fn a_long_line_gives_a_short_message() {
    let folder = Folder::new();
    let terms = "n + ".repeat(20_000);
    for line in [format!("out[0] = {terms}wrong + {terms}1"), format!("out[0] = f32({terms}1)")] {
        folder.write("k.syl", format!("syl 1\nkernel k(out: buffer<i32>, n: i32) {{\n{line}\n}}"));
        let errors = folder.fails(&words("compile k.syl"));
        let column = line.find("wrong").unwrap_or(0) + 1;
        assert!(errors.len() < 600 && errors.contains(&format!("k.syl:3:{column}")), "{errors}");
    }
}

/// A file of version 1 with these Python expressions in its header.
fn npy(descriptor: &str, is_fortran_order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descriptor}, 'fortran_order': {is_fortran_order}, 'shape': {shape}, }}  \n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

/// Runs a kernel that leaves its buffer as it is, and prints it.
fn read_npy(ty: &str, file: &[u8]) -> support::Outcome {
    let folder = Folder::new();
    folder.write("k.syl", format!("syl 1 kernel k(a: buffer<{ty}>) {{ a[0] = a[0] }}"));
    folder.write("a.npy", file);
    folder.run(&words("run k.syl --arg a=a.npy"))
}

#[test]
fn npy_types_read_in_every_spelling() {
    for (ty, descriptors, expected) in [
        ("u8", &["|u1", "<u1", ">u1", "=u1", "u1", "B", "uint8"][..], "a = [1, 0]\n"),
        ("i8", &["<i1", "b", "int8"], "a = [1, 0]\n"),
        ("bool", &["|b1", "<b1", "?", "bool"], "a = [true, false]\n"),
        ("i16", &["<i2", "=i2", "i2", "<h", "int16"], "a = [1]\n"),
        ("i16", &[">i2", ">h"], "a = [256]\n"),
    ] {
        let shape = if ty == "i16" { "(1,)" } else { "(2,)" };
        for descriptor in descriptors {
            let outcome = read_npy(ty, &npy(&format!("'{descriptor}'"), "False", shape, &[1, 0]));
            assert_eq!(outcome.output, expected, "{descriptor}: {}", outcome.errors);
        }
    }
}

#[test]
fn npy_in_fortran_order_reads_as_the_same_array() {
    // `numpy.arange(12).reshape(2, 3, 2).tobytes("F")`
    let file = npy("'|u1'", "True", "(2, 3, 2)", &[0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11]);
    assert_eq!(read_npy("u8", &file).output, "a = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]\n");
}

#[test]
fn a_bad_npy_file_is_refused_with_its_cause() {
    let bytes = |shape| npy("'|u1'", "False", shape, &[1, 2]);
    for (file, cause) in [
        (npy(&("[".repeat(60) + &"]".repeat(60)), "False", "(2,)", &[1, 2]), "nested brackets"),
        (bytes(&"(".repeat(3000)), "nested brackets"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{}".to_vec(), "claims 4294967295 bytes"),
        (b"\x93NUMPY\x09\x00".to_vec(), "version 9.0"),
        (b"PK\x03\x04".to_vec(), "not a .npy file"),
        (bytes("(2,)")[..20].to_vec(), "ends inside its header"),
        (bytes("(-2,)"), "`shape`"),
        (bytes("(3,)"), "not the size"),
        (bytes("(1,)"), "not the size"),
        (bytes("(4000000000, 4000000000, 4000000000)"), "not the size"),
        (npy("'|i1'", "False", "(2,)", &[1, 2]), "astype('|u1')"),
    ] {
        let outcome = read_npy("u8", &file);
        assert!(outcome.status == Some(1) && outcome.errors.contains(cause), "{cause}: {}", outcome.errors);
    }
}
