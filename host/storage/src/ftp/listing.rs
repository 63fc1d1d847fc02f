//! The lines in which servers describe files.

use suppaftp::list::{ListParser, PosixPexQuery};

use crate::{Entry, EntryKind, Status};

/// Milliseconds since 1970 of RFC 3659's `YYYYMMDDHHMMSS[.sss]`, cut to whole seconds.
pub(super) fn parse_time(text: &str) -> Option<i64> {
    let time = jiff::civil::DateTime::strptime("%Y%m%d%H%M%S", text.get(..14)?).ok()?;
    Some(jiff::tz::Offset::UTC.to_timestamp(time).ok()?.as_millisecond())
}

/// A line of MLSD or MLST: `fact=value;` repeated, a space, and the name.
pub(super) fn from_facts(line: &str) -> Option<Entry> {
    let (facts, mut name) = line.split_once(' ')?;
    let (mut status, mut has_type) = (Status::default(), false);
    for (fact, value) in facts.split(';').filter_map(|fact| fact.split_once('=')) {
        match &*fact.to_ascii_lowercase() {
            "type" => {
                has_type = true;
                status.kind = match &*value.to_ascii_lowercase() {
                    "file" => EntryKind::File,
                    "dir" => EntryKind::Directory,
                    "cdir" | "pdir" => {
                        name = ".";
                        EntryKind::Directory
                    }
                    _ => EntryKind::Other,
                }
            }
            "size" => status.length = value.parse().ok()?,
            "modify" => status.modified = parse_time(value),
            "unix.mode" => {
                let bits = u32::from_str_radix(value.trim_start_matches("0o"), 8).ok();
                status.mode = bits.map(|bits| (bits & 0o1777) as u16);
            }
            _ => {}
        }
    }
    if status.kind == EntryKind::Directory {
        status.length = 0;
    }
    has_type.then(|| Entry { name: name.into(), status })
}

/// A line of LIST or STAT, as `ls -l` or DOS has it. Its time, in no known zone, is left out.
pub(super) fn from_long_form(line: &str) -> Option<Entry> {
    // The library knows no pipes or sockets. As links they are passed over all the same.
    let line =
        &*line.strip_prefix(['p', 's']).map_or_else(|| line.to_owned(), |rest| format!("l{rest}"));
    let (file, is_posix) = match ListParser::parse_posix(line) {
        Ok(file) => (file, true),
        Err(_) => (ListParser::parse_dos(line).ok()?, false),
    };
    let bits = [PosixPexQuery::Owner, PosixPexQuery::Group, PosixPexQuery::Others]
        .into_iter()
        .flat_map(|who| [file.can_read(who), file.can_write(who), file.can_execute(who)]);
    let (kind, length) = match file.is_directory() {
        true => (EntryKind::Directory, 0),
        false if file.is_file() => (EntryKind::File, file.size() as u64),
        false => (EntryKind::Other, 0),
    };
    let mode = is_posix.then(|| bits.fold(0, |mode, is_set| mode << 1 | u16::from(is_set)));
    // The library takes the spaces that a name starts with for part of the gap before it.
    let before = line.strip_suffix(file.name()).filter(|_| is_posix);
    let name =
        before.and_then(|before| line.get(before.trim_end().len() + 1..)).unwrap_or(file.name());
    Some(Entry { name: name.into(), status: Status { kind, length, mode, ..Status::default() } })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_keep_their_spaces_and_semicolons() {
        let entry =
            from_facts("Type=file;Size=3;modify=20200102030405.678;UNIX.mode=0640;  a; b=c ")
                .unwrap();
        assert_eq!(
            (&*entry.name, entry.status.length, entry.status.mode),
            (" a; b=c ", 3, Some(0o640))
        );
        assert_eq!(entry.status.modified, Some(1_577_934_245_000));
        let entry =
            from_long_form("-rw-r-----    1 1000     1000            3 Jan 02 03:04  a  b ")
                .unwrap();
        assert_eq!(
            (&*entry.name, entry.status.length, entry.status.mode),
            (" a  b ", 3, Some(0o640))
        );
    }
}
