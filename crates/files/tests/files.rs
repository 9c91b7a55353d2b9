//! Reading and replacing files, through the public interface.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use paceline_files::{Delimited, Input, Record, Result, check_writable, read, read_at_most, read_text, replace};
use tempfile::tempdir;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The header and the rows, with cells joined by `|`.
fn table(bytes: &[u8]) -> Result<Vec<String>> {
    let folder = tempdir().unwrap();
    let path = folder.path().join("t.csv");
    fs::write(&path, bytes).unwrap();
    let text = Delimited::open(&Input::new(&path)?)?;
    let mut lines = vec![text.names().join("|")];
    let (mut records, mut record) = (text.records(text.body().start)?, Record::default());
    while records.read(&mut record)? {
        lines.push(record.cells().collect::<Vec<_>>().join("|"));
    }
    Ok(lines)
}

#[test]
fn dialects_give_the_clean_table() {
    let saved = [
        "a,b,c\n1,x y,2\n3,z,4\n",
        "a,b,c\r\n1,x y,2\r\n3,z,4",
        "a,b,c\r1,x y,2\r3,z,4\r",
        "\u{feff}\"a\";\"b\";\"c\"\n1;\"x y\";2\n3;z;4\n",
        "a\tb\tc\n1\tx y\t2\n3\tz\t4\n",
        "\u{feff}\"a\",b,c\n1,x y,2\n\u{feff}\"a\",b,c\n3,z,4\na,b,c\n",
        "a|b|c\n1|x y|2\n3|z|4\n",
        "sep=:\r\na:b:c\r\n1:x y:2\r\n3:z:4\r\n",
        "Sales, by region\n\na,b,c\n1,x y,2\n3,z,4\n",
        "Sales,,\nAuthor,Ann,\n,,\na,b,c\n1,x y,2\n3,z,4\n",
        "One\nTwo\nThree\nFour\na;b;c\n1;x y;2\n3;z;4\n",
        "# exported, with care, by a tool, today\na,b,c\n1,x y,2\n3,z,4\n",
        " a , b , c \n\n1, \"x y\",\u{a0}2\n,,\n   \n3 ,z, 4\n\n",
    ];
    for text in saved {
        assert_eq!(table(text.as_bytes()).unwrap(), ["a|b|c", "1|x y|2", "3|z|4"], "{text:?}");
    }
    let members = [gzip(b"a,b\n1,"), gzip(b"2\n")].concat();
    assert_eq!(table(&members).unwrap(), ["a|b", "1|2"]);
}

#[test]
fn a_header_is_not_taken_for_a_title() {
    assert_eq!(table(b",a\n0,x\n1,y\n").unwrap()[0], "|a");
    assert_eq!(table(b"a,,c\n1,x,2\n3,y,4\n").unwrap()[0], "a||c");
    assert_eq!(table(b"#id,name\nk,x\nl,y\n").unwrap()[0], "#id|name");
    assert_eq!(table(b"a;b\n1,5;2,5\n3,5;4,5\n").unwrap(), ["a|b", "1,5|2,5", "3,5|4,5"]);
    assert_eq!(table(b"0,1\n0,1\n2,3\n").unwrap(), ["0|1", "0|1", "2|3"]);
    assert_eq!(table(b"name\nx\n\"y, z\"\n").unwrap(), ["name", "x", "y, z"]);
}

#[test]
fn broken_text_names_its_cause() {
    let cases: [(&[u8], &str); 11] = [
        (b"", "is empty"),
        (b"a,b\n1,2\n3\n4,5\n", "line 3: 1 cell where the header has 2"),
        (b"a,b\n1,2\n\n3,4,5\n6,7\n", "line 4: 3 cells where the header has 2"),
        (b"a,b\n1,2,3\n4,5,6\n", "line 2: 3 cells where the header has 2"),
        (b"x\n1,5\n2,5\n", "line 2: 2 cells where the header has 1"),
        (b"a,b\n1,\"x\n2,y\n", "line 2: a quote is never closed"),
        (b"a,b\n1,caf\xe9\n", "line 2: the line is not UTF-8"),
        (b"a\0,\0b\0\n\0", "not UTF-8"),
        (b"1.5,2\n3,4\n", "add a first line that names the columns"),
        (b"PK\x03\x04rest", "zip archive"),
        (&gzip(b"a,b\n1,2\n")[..15], "truncated or damaged gzip"),
    ];
    for (bytes, cause) in cases {
        let message = table(bytes).unwrap_err().to_string();
        assert!(message.contains("t.csv") && message.contains(cause), "{message}");
    }
    let endless = [b"a,b\n1,2\n3,4\n5,\"".as_slice(), &vec![b'x'; paceline_files::MAX_LINE_BYTES + 1]].concat();
    assert!(table(&endless).unwrap_err().to_string().contains("line 4: the line is over 16 MiB"));
}

#[test]
fn whole_files_are_read_within_a_limit() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("model");
    assert!(read(&path).unwrap_err().to_string().contains("model"));
    fs::write(&path, gzip(&[b'x'; 1000])).unwrap();
    assert_eq!(read_at_most(&path, 1000).unwrap(), [b'x'; 1000]);
    assert!(read_at_most(&path, 999).unwrap_err().to_string().contains("limit of 999 bytes"));
    assert_eq!(Input::new(&path).unwrap().text(1000).unwrap().len(), 1000);
    assert!(Input::new(&path).unwrap().text(999).unwrap_err().to_string().contains("limit of 999 bytes"));
    fs::write(&path, "\u{feff}é").unwrap();
    assert_eq!(read_text(&path).unwrap(), "é");
    assert!(read(Path::new("hdfs://host/key")).unwrap_err().to_string().contains("hdfs:// paths are not supported"));
}

#[test]
fn a_failed_replacement_leaves_only_the_old_file() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("out");
    replace(&path, |out| out.write_all(b"old")).unwrap();
    check_writable(&path).unwrap();
    let failure = replace(&path, |out| out.write_all(&[0; 1 << 17]).and(Err(io::Error::other("disk full"))));
    assert!(failure.unwrap_err().to_string().ends_with("out: disk full"));
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    assert!(check_writable(&folder.path().join("no/out")).unwrap_err().to_string().contains("does not exist"));
    assert!(check_writable(folder.path()).unwrap_err().to_string().contains("names a folder"));
}

#[cfg(unix)]
#[test]
fn replacement_keeps_permissions_and_links() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempdir().unwrap();
    let [plain, new, link] = ["plain", "new", "link"].map(|name| folder.path().join(name));
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    fs::write(&plain, "").unwrap();
    replace(&new, |_| Ok(())).unwrap();
    assert_eq!(mode(&new), mode(&plain));
    fs::set_permissions(&new, fs::Permissions::from_mode(0o640)).unwrap();
    symlink("new", &link).unwrap();
    replace(&link, |out| out.write_all(b"through")).unwrap();
    assert!(link.is_symlink());
    assert_eq!((mode(&new), fs::read(&new).unwrap()), (0o640, b"through".to_vec()));
}

#[cfg(unix)]
#[test]
fn pipes_are_written_and_spooled() {
    let folder = tempdir().unwrap();
    let pipe = folder.path().join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    check_writable(&pipe).unwrap();
    let input = std::thread::scope(|scope| {
        scope.spawn(|| replace(&pipe, |out| out.write_all(b"once")).unwrap());
        Input::new(&pipe).unwrap()
    });
    assert_eq!([input.head(9).unwrap(), input.head(9).unwrap()], [b"once"; 2]);
}

#[cfg(windows)]
#[test]
fn a_file_that_another_program_holds_stays_and_the_new_contents_are_kept() {
    use std::os::windows::fs::OpenOptionsExt;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.csv");
    std::fs::write(&path, "old").unwrap();
    let held = std::fs::OpenOptions::new().read(true).share_mode(1).open(&path).unwrap();
    let said = replace(&path, |out| out.write_all(b"new")).unwrap_err().to_string();
    let kept = said.split_once("has it open").and_then(|(_, rest)| rest.split_once("kept in ")).unwrap().1;
    assert_eq!([&path, Path::new(kept)].map(|path| std::fs::read(path).unwrap()), [b"old", b"new"]);
    drop(held);
    replace(&path, |out| out.write_all(b"new")).unwrap();
    replace(Path::new("NUL"), |out| out.write_all(b"nothing")).unwrap();
    assert_eq!(std::fs::read(&path).unwrap(), b"new");
}

#[test]
fn globs_are_expanded_in_name_order_unless_a_file_has_that_name() {
    let folder = tempfile::tempdir().unwrap();
    let paths = |names: &[&str]| Vec::from_iter(names.iter().map(|name| folder.path().join(name)));
    paths(&["b.csv", "a.csv", "[a].csv", "c.txt"]).iter().for_each(|path| std::fs::write(path, "").unwrap());
    let found = paceline_files::expanded(paths(&["?.csv", "[a].csv", "*.json"])).unwrap();
    assert_eq!(found, paths(&["a.csv", "b.csv", "[a].csv", "*.json"]));
}
