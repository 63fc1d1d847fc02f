//! Matching locations against the pattern of a grant.

use globset::GlobMatcher;
use howdah_storage::Endpoint;

#[derive(Clone, Debug)]
pub(super) enum Segment {
    Name(String),
    Glob(GlobMatcher),
    /// `*`.
    AnyName,
    /// `**`.
    AnyFolders,
}

/// The locations that a grant is about.
#[derive(Clone, Debug)]
pub(super) struct Scope {
    pub endpoint: Endpoint,
    pub segments: Vec<Segment>,
    /// Set for a deny on a server that may know one file by several spellings.
    pub is_loose: bool,
}

/// How a scope relates to one location.
pub(super) struct Overlap {
    pub entry: bool,
    pub some_within: bool,
    pub all_within: bool,
}

impl Scope {
    pub fn overlap<'a>(
        &self,
        endpoint: &Endpoint,
        names: impl Iterator<Item = &'a str>,
    ) -> Overlap {
        // Which segments could come next; the last place is "all are used".
        let mut places = vec![false; self.segments.len() + 1];
        places[0] = self.endpoint.covers(endpoint);
        self.skip_any_folders(&mut places);
        for name in names {
            places[self.segments.len()] = false;
            for (index, segment) in self.segments.iter().enumerate().rev() {
                let advances = match segment {
                    _ if !places[index] => continue,
                    Segment::AnyFolders => continue,
                    Segment::AnyName => true,
                    // A Windows short name, such as PAYROL~1, could stand for any.
                    _ if self.is_loose && is_short_name(name) => true,
                    Segment::Name(wanted) if self.is_loose => folded(wanted) == folded(name),
                    Segment::Name(wanted) => wanted == name,
                    Segment::Glob(glob) if self.is_loose => {
                        glob.is_match(folded(name)) || glob.is_match(name)
                    }
                    Segment::Glob(glob) => glob.is_match(name),
                };
                places[index] = false;
                places[index + 1] |= advances;
            }
            self.skip_any_folders(&mut places);
        }
        let entry = places.pop() == Some(true);
        let matches_all_beneath = |rest: &[Segment]| {
            let names: Vec<_> =
                rest.iter().filter(|segment| !matches!(segment, Segment::AnyFolders)).collect();
            names.len() < rest.len() && matches!(names[..], [] | [Segment::AnyName])
        };
        let mut next = (0..places.len()).filter(|index| places[*index]);
        Overlap {
            entry,
            some_within: places.contains(&true),
            all_within: entry && next.any(|index| matches_all_beneath(&self.segments[index..])),
        }
    }

    fn skip_any_folders(&self, places: &mut [bool]) {
        for (index, segment) in self.segments.iter().enumerate() {
            places[index + 1] |= places[index] && matches!(segment, Segment::AnyFolders);
        }
    }

    pub fn literal_names(&self) -> impl Iterator<Item = &str> {
        self.segments.iter().map_while(|segment| match segment {
            Segment::Name(name) => Some(name.as_str()),
            _ => None,
        })
    }
}

/// Windows ignores letter case, and dots and spaces at the end.
fn folded(name: &str) -> String {
    name.trim_end_matches(['.', ' ']).to_uppercase()
}

fn is_short_name(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default();
    stem.len() <= 8
        && stem.rsplit_once('~').is_some_and(|(start, end)| !start.is_empty() && !end.is_empty())
}
