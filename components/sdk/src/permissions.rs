//! Permissions in every form that people give them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const OWNER: u16 = 0o700;
const GROUP: u16 = 0o070;
const OTHERS: u16 = 0o007;
const STICKY: u16 = 0o1000;
const READ: u16 = 0o444;
const WRITE: u16 = 0o222;
const EXECUTE: u16 = 0o111;

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(untagged)]
enum Typed {
    Digits(u32),
    Text(String),
    ByClass(BTreeMap<String, String>),
}

/// `640`, `rw-r-----`, `u=rw,g=r`, or `{ owner = "read+write", group = "read" }`.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "Typed", into = "Typed")]
#[schemars(with = "Typed")]
pub struct Permissions {
    clauses: Vec<Clause>,
    typed: Typed,
}

#[derive(Clone, Copy, Debug)]
struct Clause {
    clear: u16,
    set: u16,
    /// Set only on a folder, or where somebody may execute already: `X`.
    set_if_searchable: u16,
}

impl Clause {
    fn assign(classes: u16, bits: u16) -> Self {
        Self { clear: classes, set: classes & bits, set_if_searchable: 0 }
    }
}

impl Permissions {
    /// The mode of a new file. An owner who is left out may read and write; others get nothing.
    pub fn for_file(&self) -> u16 {
        self.applied_to(OWNER & !EXECUTE, false)
    }

    /// The mode of a new folder. An owner who is left out may do anything; others get nothing.
    pub fn for_folder(&self) -> u16 {
        self.applied_to(OWNER, true)
    }

    /// What `chmod` makes of `mode`.
    pub fn applied_to(&self, mode: u16, is_folder: bool) -> u16 {
        let is_searchable = is_folder || mode & EXECUTE != 0;
        self.clauses.iter().fold(mode, |mode, clause| {
            mode & !clause.clear
                | clause.set
                | if is_searchable { clause.set_if_searchable } else { 0 }
        })
    }
}

impl TryFrom<Typed> for Permissions {
    type Error = String;

    fn try_from(typed: Typed) -> Result<Self, String> {
        let text = match &typed {
            Typed::ByClass(classes) => {
                return by_class(classes.clone()).map(|clauses| Self { clauses, typed });
            }
            Typed::Digits(digits) => format!("{digits:03}"),
            Typed::Text(text) => text.clone(),
        };
        let text = text.trim();
        let exact = octal(text).or_else(|| listed(&text.to_lowercase()));
        let clauses = match exact {
            Some(mode) => vec![Clause::assign(STICKY | 0o777, mode)],
            None => symbolic(text)?,
        };
        Ok(Self { clauses, typed })
    }
}

impl From<Permissions> for Typed {
    fn from(permissions: Permissions) -> Self {
        permissions.typed
    }
}

fn octal(text: &str) -> Option<u16> {
    let is_octal = matches!(text.len(), 3 | 4) && text.bytes().all(|digit| digit.is_ascii_digit());
    u16::from_str_radix(text, 8).ok().filter(|mode| is_octal && *mode <= 0o1777)
}

/// `rw-r-----`, also with the type letter that `ls` puts first.
fn listed(text: &str) -> Option<u16> {
    let text = if text.len() == 10 { text.strip_prefix(['-', 'd'])? } else { text };
    let letters: [u8; 9] = text.as_bytes().try_into().ok()?;
    letters.iter().zip(b"rwxrwxrwx").enumerate().try_fold(0, |mode, (index, (letter, wanted))| {
        match letter {
            b'-' => Some(mode),
            b't' if index == 8 => Some(mode | STICKY | 1),
            _ => (letter == wanted).then_some(mode | 0o400 >> index),
        }
    })
}

fn symbolic(text: &str) -> Result<Vec<Clause>, String> {
    let bad = || format!("`{text}` is not a mode such as 640, rw-r----- or u=rw,g=r");
    let (mut clauses, mut assigned) = (Vec::new(), 0);
    for clause in text.split(',').map(str::trim) {
        let (who, rest) = clause.split_at(clause.find(['=', '+', '-']).ok_or_else(bad)?);
        let (operator, what) = rest.split_at(1);
        let mut classes = if who.is_empty() { 0o777 } else { 0 };
        for letter in who.to_lowercase().chars() {
            classes |= match letter {
                'u' => OWNER,
                'g' => GROUP,
                'o' => OTHERS,
                'a' => 0o777,
                _ => return Err(bad()),
            };
        }
        // In text that is all capitals, `X` is just `x`.
        let has_lower_case = text.chars().any(char::is_lowercase) || what == "X";
        let (mut set, mut set_if_searchable) = (0, 0);
        for letter in what.chars() {
            match letter.to_ascii_lowercase() {
                'x' if letter == 'X' && has_lower_case => set_if_searchable = classes & EXECUTE,
                'r' => set |= classes & READ,
                'w' => set |= classes & WRITE,
                'x' => set |= classes & EXECUTE,
                't' => set |= STICKY,
                '-' if operator == "=" => {}
                _ => return Err(bad()),
            }
        }
        if operator == "=" && classes != 0o777 {
            if assigned & classes != 0 {
                return Err(format!("`{text}` sets a class twice"));
            }
            assigned |= classes;
        }
        clauses.push(match operator {
            "=" => Clause { clear: classes, set, set_if_searchable },
            "+" => Clause { clear: 0, set, set_if_searchable },
            _ => Clause { clear: set | set_if_searchable, set: 0, set_if_searchable: 0 },
        });
    }
    Ok(clauses)
}

fn by_class(classes: BTreeMap<String, String>) -> Result<Vec<Clause>, String> {
    let full_use = Clause { clear: STICKY | 0o777, set: 0o600, set_if_searchable: 0o100 };
    let (mut clauses, mut assigned) = (vec![full_use], 0);
    for (name, rights) in classes {
        let class = match name.trim().to_lowercase().as_str() {
            "owner" | "user" => OWNER,
            "group" => GROUP,
            "others" | "other" => OTHERS,
            _ => return Err(format!("`{name}` is not one of the classes owner, group and others")),
        };
        if assigned & class != 0 {
            return Err(format!("the permissions give the class `{name}` twice"));
        }
        assigned |= class;
        let mut bits = 0;
        for right in rights.to_lowercase().split(['+', ',', ' ']) {
            bits |= match right {
                "read" => READ,
                "write" => WRITE,
                "execute" => EXECUTE,
                "all" => 0o777,
                "none" | "" => 0,
                _ => return Err(format!("`{right}` is not one of read, write, execute and none")),
            };
        }
        clauses.push(Clause::assign(class, bits));
    }
    Ok(clauses)
}

/// Whether somebody may not read a file of this mode.
pub fn is_private(mode: u16) -> bool {
    mode & 0o044 != 0o044
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn parse(typed: Value) -> Result<Permissions, String> {
        from_value(typed).map_err(|error| error.to_string())
    }

    #[test]
    fn every_form_gives_the_same_mode() {
        for typed in [
            json!(640),
            json!("640"),
            json!("0640"),
            json!("rw-r-----"),
            json!("-RW-R-----"),
            json!("u=rw,g=r"),
            json!("U=RW, G=R, O="),
            json!("g=r"),
            json!("a=r,u+w,o-r"),
            json!({"owner": "read+write", "group": "read"}),
            json!({"Group": "READ", "others": "none"}),
        ] {
            assert_eq!(parse(typed.clone()).unwrap().for_file(), 0o640, "{typed}");
        }
    }

    #[test]
    fn any_mode_is_the_same_in_every_form_whatever_it_replaces() {
        let cases = (0..0o1000_u16, 0..0o1000_u16, proptest::bool::ANY);
        let mut runner = proptest::test_runner::TestRunner::deterministic();
        let outcome = runner.run(&cases, |(mode, before, is_folder)| {
            let spell = |words: [&'static str; 3], unset| {
                let word = |shift: usize, index: usize| match mode >> shift & (4 >> index) {
                    0 => unset,
                    _ => words[index],
                };
                [6, 3, 0].map(|shift| [0, 1, 2].map(|index| word(shift, index)))
            };
            let [u, g, o] = spell(["r", "w", "x"], "").map(|letters| letters.concat());
            let [owner, group, others] =
                spell(["read", "write", "execute"], "none").map(|rights| rights.join("+"));
            for typed in [
                json!(format!("{mode:03o}")),
                json!(format!("{mode:o}").parse::<u32>().unwrap()),
                json!(spell(["r", "w", "x"], "-").concat().concat()),
                json!(format!("u={u},g={g},o={o}")),
                json!(format!("a-rwx,u+{u},g+{g},o+{o}")),
                json!({"owner": owner, "group": group, "others": others}),
            ] {
                let found = parse(typed.clone()).unwrap().applied_to(before, is_folder);
                assert_eq!(found, mode, "{typed}");
            }
            Ok(())
        });
        outcome.unwrap();
    }

    #[test]
    fn folders_and_changes() {
        let mode = |typed, from, is_folder| parse(typed).unwrap().applied_to(from, is_folder);
        assert_eq!(parse(json!({"group": "read+execute"})).unwrap().for_folder(), 0o750);
        assert_eq!(mode(json!("g+w"), 0o644, false), 0o664);
        assert_eq!(mode(json!("go+rX"), 0o600, false), 0o644);
        assert_eq!(mode(json!("go+rX"), 0o700, true), 0o755);
        assert_eq!(mode(json!("rwxrwxrwt"), 0, true), 0o1777);
    }

    #[test]
    fn refuses_by_name() {
        for (typed, cause) in [
            (json!(689), "689"),
            (json!("4755"), "4755"),
            (json!("rw-r--"), "rw-r--"),
            (json!("u=r,u=w"), "twice"),
            (json!({"owner": "read", "OWNER": "write"}), "twice"),
            (json!({"world": "read"}), "world"),
            (json!({"group": "reed"}), "reed"),
        ] {
            let fault = parse(typed).unwrap_err();
            assert!(fault.contains(cause), "{fault}");
        }
    }
}
